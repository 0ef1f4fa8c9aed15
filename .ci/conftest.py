import pytest
from checkout import Checkout


@pytest.fixture(params=["4.0.0", "7.7.1", "9.0.0"])
def bazel_version(request):
  return request.param


@pytest.fixture(scope="session")
def checkouts():
  """Keeps one for each Bazel, so that each server starts only once."""
  by_version = {}
  yield by_version
  for checkout in by_version.values():
    checkout.run("bazel clean --expunge")


@pytest.fixture
def checkout(bazel_version, checkouts, tmp_path_factory):
  if bazel_version not in checkouts:
    directory = tmp_path_factory.mktemp("bazel")
    checkouts[bazel_version] = Checkout(directory, bazel_version)
  yield checkouts[bazel_version]
  checkouts[bazel_version].run("rm -rf .bazelrc.user scratch")
