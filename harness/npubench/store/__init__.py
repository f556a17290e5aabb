"""The typed row, the folder that keeps rows, and tables on their way in and out."""
