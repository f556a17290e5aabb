"""Plans and tiles a matmul."""
