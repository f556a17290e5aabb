"""The hardware and nothing else: device facts, register fields and binary formats."""
