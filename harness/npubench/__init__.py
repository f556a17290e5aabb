"""Compare DMA strategies on AMD Ryzen AI NPUs."""
