"""Results as plain data, text and HTML."""
