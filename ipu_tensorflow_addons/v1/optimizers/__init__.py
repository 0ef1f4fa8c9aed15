"""Holds nothing, as in Graphcore's package, but programs import it."""
