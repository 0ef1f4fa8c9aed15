"""Marks for test cases that cannot run on every stack, or in every suite."""

import pytest

from ipu_tensorflow_addons.sdk import stack

NO_BUILT_IN_MODEL = (
  "Not run: it needs the built-in IPU model, and this TensorFlow is an SDK's."
)

# For a case that starts another process on the built-in model or the simulated
# pod. With an SDK, that process would get Poplar's IPU Model or real IPUs.
needs_built_in_model = pytest.mark.skipif(
  stack.has_sdk(), reason=NO_BUILT_IN_MODEL
)

# For a slow case that `all_tests` leaves to `exhaustive_tests`. Its target
# fails until it has the argument `exhaustive`. Plain pytest runs every case.
exhaustive = pytest.mark.exhaustive
