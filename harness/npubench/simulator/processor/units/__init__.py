"""The interpreter, compiled by numba. It knows micro-operations, but no instruction."""
