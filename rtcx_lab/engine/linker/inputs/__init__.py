"""What goes into a link: files, their symbols, and translation units."""
