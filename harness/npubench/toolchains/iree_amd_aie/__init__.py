"""The user's own build of iree-amd-aie as a toolchain."""
