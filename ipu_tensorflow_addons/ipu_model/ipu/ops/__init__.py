"""The modules of `ipu.ops`, on the portable kernels."""
