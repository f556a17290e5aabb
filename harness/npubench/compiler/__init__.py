"""The built-in DMA compiler: a workload in, an xclbin and a control stream out."""
