"""Runs the Bazel test runner on small sample files, for the runner's own tests.

Each run needs a fresh process, and starting Python and pytest would take most
of its time. So a server imports them once, and forks for each run. This module
is both that server and its client.
"""

from __future__ import annotations

import functools
import gc
import importlib
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Mapping, NamedTuple
from xml.etree import ElementTree

from ipu_tensorflow_addons.testing import runner
from tools.configure import mock_sdk

_ROOT = Path(__file__).parents[2]

# What each run of pytest would otherwise import again.
_PRELOADED = ("absl.testing.parameterized", "importlib.metadata", "pdb")

# A sample with cases in the styles of absl and of pytest.
MIXED = """
from absl.testing import absltest, parameterized

class SumTest(parameterized.TestCase):
  def testFile(self):
    self.assertEqual(self.create_tempfile(content="a").read_text(), "a")

  @parameterized.parameters(1, 2)
  def testPositive(self, x):
    self.assertGreater(x, 0)

def test_plain():
  assert True
"""


class Result(NamedTuple):
  """What Bazel would see of a run.

  Attributes:
    status: The exit status.
    log: Its standard output and error.
    cases: For each case in `test.xml`, its tags, such as `["failure"]`.
  """

  status: int
  log: str
  cases: dict[str, list[str]]


class Workspace:
  """A directory in which sample tests run, with the variables of Bazel's."""

  def __init__(self, path: Path) -> None:
    self.path = path

  def write(self, files: Mapping[str, str]) -> None:
    for name, text in files.items():
      (self.path / name).parent.mkdir(parents=True, exist_ok=True)
      (self.path / name).write_text(text)

  def fake_tensorflow(self) -> None:
    """Shadows TensorFlow with an empty package."""
    self.write({"tensorflow/__init__.py": ""})

  def fake_sdk(self) -> None:
    """Shadows TensorFlow with a package that has only an SDK's IPU modules."""
    self.fake_tensorflow()
    for name, source in mock_sdk.IPU_MODULES.items():
      self.write({f"tensorflow/python/ipu/{name}": source})

  def run(
    self,
    sources: str | Mapping[str, str],
    *arguments: str,
    ipus: int = 0,
    **variables: str,
  ) -> Result:
    """Runs a target.

    Args:
      sources: The text of `sample_test.py`, or of several files by their names.
      *arguments: What --test_arg would give.
      ipus: The target's `ipus`.
      **variables: Further environment variables.
    """
    files = {"sample_test.py": sources} if isinstance(sources, str) else sources
    self.write(files)
    xml, log = self.path / "test.xml", self.path / "test.log"
    xml.unlink(missing_ok=True)
    request = {
      "directory": str(self.path),
      "arguments": [":".join(files), str(ipus), *arguments],
      "log": str(log),
      "variables": {
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",  # They are slow to start.
        "TEST_TMPDIR": str(self.path),
        "XML_OUTPUT_FILE": str(xml),
        **variables,
      },
    }
    server = _server()
    assert server.stdin and server.stdout
    print(json.dumps(request), file=server.stdin, flush=True)
    status = int(server.stdout.readline())
    cases = {}
    if xml.exists():
      for case in ElementTree.parse(xml).iter("testcase"):
        # pytest leaves a case with no name if it is made to exit during one.
        cases[case.get("name", "")] = [part.tag for part in case]
    return Result(status, log.read_text(), cases)


@functools.lru_cache(maxsize=None)
def _server() -> subprocess.Popen:
  """Starts the server, which ends when this process closes its input."""
  return subprocess.Popen(
    [sys.executable, "-Bm", __name__],
    cwd=_ROOT,
    env={"PYTHONPATH": str(_ROOT)},
    stdin=subprocess.PIPE,
    stdout=subprocess.PIPE,
    text=True,
  )


def _become_the_runner(
  directory: str, arguments: list[str], log: str, variables: dict[str, str]
) -> None:
  """Does what `python -m ...runner ARGUMENTS` would, and exits."""
  os.chdir(directory)
  os.environ.update(variables)
  sys.path[0] = directory
  sys.argv[1:] = arguments
  with open(os.devnull) as nothing, open(log, "w") as output:
    os.dup2(nothing.fileno(), sys.stdin.fileno())
    os.dup2(output.fileno(), sys.stdout.fileno())
    os.dup2(output.fileno(), sys.stderr.fileno())
  runner.main()


def _serve() -> None:
  """Reads a request from each line, and answers with the run's exit status."""
  for name in _PRELOADED:
    importlib.import_module(name)
  gc.freeze()  # Or each child would search these modules for garbage.
  for line in sys.stdin:
    if not os.fork():
      _become_the_runner(**json.loads(line))
    _, status = os.wait()
    exited = os.WIFEXITED(status)
    print(
      os.WEXITSTATUS(status) if exited else -os.WTERMSIG(status), flush=True
    )


if __name__ == "__main__":
  _serve()
