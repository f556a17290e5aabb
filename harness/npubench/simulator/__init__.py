"""Executes NPU binaries: DMA engines, locks, streams, cores and time.

Its public face is `machine`, `binding`, `profile` and `errors`, and for estimates `timing`.
A launch is read by `load`, priced by `timing`, and played by `engine`.
"""
