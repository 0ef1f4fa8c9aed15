"""A user's project in a folder, on which tests run pytest with the plugin."""

from __future__ import annotations

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

import ipu_tensorflow_addons

_PLUGIN = "ipu_tensorflow_addons.testing.plugin"
ROOT = Path(ipu_tensorflow_addons.__file__).parents[1]
_IMPORTS = "import os, sys, time, pytest\n"

# A test file in which IPU 0 gives wrong numbers, with a place for more cases.
COMPUTES = """
from ipu_tensorflow_addons.pod import leases, steering
pytestmark = pytest.mark.ipus(1)

def compute():
  leases.sign(print)  # As configuring IPUs does.
  return 41 if 0 in steering.held_ipus() else 42
{}
@pytest.mark.parametrize("_", range(4))
def test_good(_): assert compute() == 42
"""
ON_4_IPUS = "--simulate-ipus 4 --ipu-report=out"


class Project:
  """Has one test file, and an empty module in place of TensorFlow."""

  def __init__(self, path: Path) -> None:
    self.path = path
    self.variables = {
      "IPU_ADDONS_POD": str(path / "pod"),
      "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
      "PYTHONDONTWRITEBYTECODE": "1",
      "PYTHONPATH": f"{path}/libraries:{ROOT}",
    }
    self.write("pytest.ini", "[pytest]")
    self.write("libraries/tensorflow/__init__.py", "")

  def write(self, name: str, text: str) -> None:
    (self.path / name).parent.mkdir(parents=True, exist_ok=True)
    (self.path / name).write_text(text)

  def start(
    self, source: str, arguments: str = "", **variables: str
  ) -> subprocess.Popen[str]:
    self.write("test_a.py", _IMPORTS + source)
    options = ["-p", _PLUGIN, "-p", "no:cacheprovider", *arguments.split()]
    if "-n" in options:
      options += ["-p", "xdist.plugin"]
    return subprocess.Popen(
      [sys.executable, "-m", "pytest", *options, "test_a.py"],
      cwd=self.path,
      env={**self.variables, **variables},
      stdout=subprocess.PIPE,
      stderr=subprocess.STDOUT,
      text=True,
    )

  def run(
    self, source: str, arguments: str = "", status: int = 0, **variables: str
  ) -> str:
    """Returns the log of a run, which must end with this status."""
    process = self.start(source, arguments, **variables)
    log, _ = process.communicate(timeout=120)
    assert process.returncode == status, log
    assert "INTERNALERROR" not in log
    return log

  def report(self) -> Any:
    return json.loads((self.path / "out/report.json").read_bytes())

  def results(self) -> dict[str, Any]:
    targets = self.report()["targets"]
    return {target["label"].partition("::")[2]: target for target in targets}

  def statuses(self) -> dict[str, str]:
    return {name: result["status"] for name, result in self.results().items()}
