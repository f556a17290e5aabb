"""What each instruction does, in micro-operations. When it does it comes from `npu/isa/`."""
