import subprocess
import sys
from pathlib import Path

import pytest


def launch(folder, code, **variables):
  """Returns what a test prints, whose runner is `code`."""
  (folder / "runfiles/main").mkdir(parents=True)
  (folder / "runfiles/main/show.py").write_text(code)
  template = Path(__file__).with_name("launcher.sh").read_text()
  settings = f"python='{sys.executable}' module=show test_files=a_test.py "
  settings += "repository=main imports=main toolkit=ours"
  return subprocess.check_output(
    ["/bin/bash", "-c", template.replace("# {settings}", settings)],
    env={"TEST_SRCDIR": str(folder / "runfiles"), **variables},
    text=True,
  ).strip()


@pytest.mark.parametrize(
  ("variables", "seed"),
  [
    ({"TEST_TOTAL_SHARDS": "3"}, "0"),
    ({"TEST_TOTAL_SHARDS": "3", "PYTHONHASHSEED": "random"}, "0"),
    ({"TEST_TOTAL_SHARDS": "3", "PYTHONHASHSEED": "7"}, "7"),
    ({}, "None"),
  ],
)
def test_shards_have_one_hash_seed(tmp_path, variables, seed):
  code = "import os; print(os.environ.get('PYTHONHASHSEED'))"
  assert launch(tmp_path, code, **variables) == seed


def test_the_top_pytest_files_are_added_outside_the_runfiles(tmp_path):
  listing = tmp_path / "runfiles/ours/tools/rules/all_pytest_files.txt"
  listing.parent.mkdir(parents=True)
  listing.write_text("a/conftest.py\nconftest.py\tMSArIDE=\npytest.ini\t\n")
  code = """
import os, pathlib
assert pathlib.Path(__file__).parent == pathlib.Path.cwd()
print(sorted(os.listdir()), open("conftest.py").read(), os.listdir("../ours"))
"""
  printed = launch(
    tmp_path, code, TEST_WORKSPACE="main", TEST_TMPDIR=str(tmp_path / "a tmp")
  )
  assert printed == "['conftest.py', 'pytest.ini', 'show.py'] 1 + 1 ['tools']"
  assert not (tmp_path / "runfiles/main/conftest.py").exists()
