"""Internal: compiling, linking and caching. Text and bytes in, bytes out."""
