"""The implementations that `ops` chooses between."""
