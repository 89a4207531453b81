"""What an editor asks about half-written C++: the names that it declares, and those that fit at the cursor."""
