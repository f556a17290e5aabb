"""Turns the engine and the interpreter into machine code, which a run loads without numba."""
