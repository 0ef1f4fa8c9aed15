"""The operations in stock TensorFlow. They assume checked arguments."""
