"""Executes NPU binaries: DMA engines, locks, streams, cores and time."""
