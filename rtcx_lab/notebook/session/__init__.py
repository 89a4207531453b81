"""A notebook's named fragments, headers and libraries, which follow its edits."""
