"""One core, run cycle by cycle from its machine code.

`lowering/` turns each bundle into micro-operations that know no architecture, and `units/`, which
numba compiles, carries them out. `core.py` and `program.py` are what the simulator calls.
"""
