"""Shows that a core's code computes a matmul, so that numpy can stand in for it."""
