"""The NPU as a back end, through XRT in a child process."""
