"""The formats of automatic pipelining, and helpers for them."""
