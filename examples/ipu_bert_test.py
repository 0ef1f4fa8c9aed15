import importlib.util
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from conformance import fixtures  # noqa: F401
from ipu_tensorflow_addons.testing import marks

ROOT = Path(__file__).parents[1]
COMMAND = """-m ipu_tensorflow_addons run --instances 2 --ipus-per-replica 2
  --ops examples/ipu_bert_ops.py examples/ipu_bert.py"""


@marks.exhaustive
@pytest.mark.skipif(
  not importlib.util.find_spec("mpi4py"), reason="It needs MPICH and mpi4py."
)
def test_two_instances_learn_as_one_and_the_export_serves():
  output = subprocess.check_output(
    [sys.executable, *COMMAND.split()],
    cwd=ROOT,
    env={**os.environ, "PYTHONPATH": str(ROOT), "TF_POPLAR_FLAGS": ""},
    text=True,
  )
  print(output)
  figures = dict(re.findall(r"^(\w+) .*: ([\d.]+)%?$", output, re.MULTILINE))
  assert float(figures["Loss"]) > 1 and float(figures["Largest"]) == 0
  assert float(figures["Served"]) > 80  # To guess gives 5%.
