import subprocess
import sys
from pathlib import Path

import pytest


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
  (tmp_path / "show.py").write_text(
    "import os; print(os.environ.get('PYTHONHASHSEED'))"
  )
  template = Path(__file__).with_name("launcher.sh").read_text()
  settings = (
    f"python='{sys.executable}' module=show test_files=a_test.py imports=."
  )
  printed = subprocess.check_output(
    ["/bin/bash", "-c", template.replace("# {settings}", settings)],
    env={"TEST_SRCDIR": str(tmp_path), **variables},
    text=True,
  )
  assert printed.strip() == seed
