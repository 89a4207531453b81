"""The inspector as plain data: `inspection` answers the browser's questions, and `forms` gives text and HTML."""
