"""Writes the cores' machine code for a matmul, with no outside tool. See docs/core-program.md."""
