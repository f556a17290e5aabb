"""The built-in matrix files."""
