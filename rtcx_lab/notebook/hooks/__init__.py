"""What runs before and after each cell."""
