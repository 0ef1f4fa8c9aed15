"""Keeps our layers and optimizers whole through each of Keras's formats."""
