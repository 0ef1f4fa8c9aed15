"""Empty, as in Graphcore's package. Programs import it."""
