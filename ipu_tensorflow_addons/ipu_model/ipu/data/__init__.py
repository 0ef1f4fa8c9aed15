"""`ipu.data`: datasets that suit an infeed."""
