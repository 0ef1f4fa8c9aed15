"""`ipu.data.ops`: the module of those datasets."""
