"""What is computed: MLIR workloads, their inputs, the reference and the check."""
