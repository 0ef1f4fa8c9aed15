"""Facts about a Poplar SDK. Nothing here imports TensorFlow."""
