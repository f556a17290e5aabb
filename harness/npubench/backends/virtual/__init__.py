"""A virtual NPU under an unmodified XRT, with the simulator behind it."""
