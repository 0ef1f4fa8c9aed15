"""Each TensorFlow is given only a NumPy with which it imports."""

import pytest
from packaging.requirements import Requirement

from ipu_tensorflow_addons.sdk import versions


@pytest.mark.parametrize(
  ("tensorflow", "works", "breaks"),
  [
    ("2.6.5", "1.19.5", "1.24.0"),
    ("2.16.1", "1.26.4", "2.0.0"),
    ("2.22.1", "2.5.5", "2.6.0"),
  ],
)
def test_numpy(tensorflow, works, breaks):
  requirements = map(Requirement, versions.undeclared_requirements(tensorflow))
  limits = [each.specifier for each in requirements if each.name == "numpy"]
  assert all(works in limit for limit in limits)
  assert not all(breaks in limit for limit in limits)
