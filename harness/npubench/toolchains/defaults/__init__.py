"""Chooses the keys of a matmul that a case leaves open, by a quick estimate of the timing model."""
