import re
from pathlib import Path

import pytest

from tools.configure import offline

IMPORT = "try-import %workspace%/.bazelrc.offline\n"
DEPENDENCY = """
bazel_dep(name = "{0}", version = "1.0")
local_path_override(
    path = "elsewhere",  # Not bazel_dep(name = "other").
    module_name = '{0}',
)
"""


@pytest.fixture(autouse=True)
def stand_ins(tmp_path, monkeypatch):
  folder = tmp_path / "the toolkit"
  for name in ("rules_cc", "rules_python"):
    (folder / name).mkdir(parents=True)
    (folder / name / "MODULE.bazel").touch()
  monkeypatch.setattr(offline, "_STAND_INS", folder)


@pytest.fixture
def overrides(tmp_path):
  def overrides(kind, files):
    workspace = Path(tmp_path, "workspace")
    workspace.mkdir()
    for name, text in {".bazelrc": IMPORT, **files}.items():
      (workspace / name).write_text(text)
    offline.refresh(workspace)
    written = (workspace / offline.RC_FILE).read_text()
    return set(re.findall(rf"--override_{kind}='(\w+)=/.*'$", written, re.M))

  return overrides


@pytest.mark.parametrize(
  ("module", "expected"),
  [
    (DEPENDENCY.format("ipu_tensorflow_addons"), {"rules_cc", "rules_python"}),
    (DEPENDENCY.format("rules_python"), {"rules_cc"}),
    ('bazel_dep(name = "rules_python", version = "1.7.0")', set()),
  ],
)
def test_a_module_that_is_asked_for_is_not_hidden(overrides, module, expected):
  assert overrides("module", {"MODULE.bazel": module}) == expected


def test_we_may_have_another_name(overrides, tmp_path):
  module = DEPENDENCY.format("ipu_tensorflow_addons")
  renamed = module.replace('version = "1.0"', 'repo_name = "ipu"')
  overrides("module", {"MODULE.bazel": renamed})
  assert "=@ipu//" in (tmp_path / "workspace" / offline.RC_FILE).read_text()


def test_nor_is_a_repository(overrides):
  found = overrides("repository", {"WORKSPACE": 'fetch(name = "rules_cc")'})
  assert "rules_python" in found and "rules_cc" not in found


@pytest.mark.parametrize("rc", ["", f"# {IMPORT}"])
def test_a_workspace_that_does_not_ask_gets_none(overrides, rc):
  with pytest.raises(FileNotFoundError):
    overrides("module", {".bazelrc": rc})
