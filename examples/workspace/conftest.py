"""Fixtures for every test, under Bazel and under plain pytest."""

import numpy as np
import pytest


@pytest.fixture
def sentences():
  """Sentences of 8 tokens, each tagged with whether its last one is odd."""
  tokens = np.random.default_rng(0).integers(10, size=(256, 8), dtype="int32")
  return tokens, (tokens[:, -1:] % 2).astype("float32")
