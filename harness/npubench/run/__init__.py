"""The one path from a case to a stored row."""
