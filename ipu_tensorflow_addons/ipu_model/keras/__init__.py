"""What IPU Keras adds to models that are made in an IPUStrategy."""
