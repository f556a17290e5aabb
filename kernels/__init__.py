"""MLIR templates of the workloads."""
