"""Checks what Bazel gives this test, whose target has `tensorflow = False`."""

import os
from pathlib import Path

import pytest


@pytest.mark.skipif("TEST_SRCDIR" not in os.environ, reason="It needs Bazel.")
def test_a_test_without_tensorflow_has_no_model_and_no_kernels():
  runfiles = Path(os.environ["TEST_SRCDIR"], os.environ["TEST_WORKSPACE"])
  package = runfiles / "ipu_tensorflow_addons"
  folders = {path.name for path in package.iterdir() if path.is_dir()}
  assert folders == {"_support", "pod", "sdk", "startup", "testing"}
