"""`ipu.eager`: the collectors of captured gradients."""
