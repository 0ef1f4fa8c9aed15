"""What makes the portable operations fast, without changing their results.

`compilation` decides when XLA compiles a kernel, with the help of `exporting`
and `retracing`. The `compiled_*` modules are those kernels, and are built from
`custom_gradients`, `xla_loops` and `xla_hints`. `packing` skips the padding of
sequences, and `fused_adam` hands Adam to TensorFlow's own kernel.
"""
