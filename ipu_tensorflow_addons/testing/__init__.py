"""Tools for testing this package, and code that uses it."""
