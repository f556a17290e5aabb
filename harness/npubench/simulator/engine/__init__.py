"""The event loop, compiled by numba. It knows descriptors and locks, but no register encoding."""
