import os
import subprocess
import sys
from pathlib import Path

import pytest

import ipu_tensorflow_addons
from ipu_tensorflow_addons.testing import marks

ROOT = Path(ipu_tensorflow_addons.__file__).parents[1]

PROGRAM = """
import sys
import neighbour
import tensorflow as tf
import keras.ipu
import tensorflow.keras.ipu
import tensorflow.python.ipu.ops.nn_ops
from tensorflow.keras import ipu as keras_ipu
from tensorflow.keras.ipu import PipelineStage
from tensorflow.python import ipu
from tensorflow.python.ipu import nn_ops, test_utils
from tensorflow.python.ipu.config import IPUConfig

assert tf.keras.ipu is keras.ipu is keras_ipu and nn_ops is ipu.ops.nn_ops
print(__name__, sys.argv)
config = IPUConfig()
config.auto_select_ipus = int(sys.argv[1])
config.configure_ipu_system()
sys.exit(7)
"""


@pytest.fixture
def command(tmp_path):
  (tmp_path / "my code").mkdir()
  (tmp_path / "my code/program.py").write_text(PROGRAM)
  (tmp_path / "my code/neighbour.py").touch()

  def command(*arguments, **variables):
    return subprocess.run(
      [sys.executable, "-m", "ipu_tensorflow_addons", *arguments],
      cwd=tmp_path,
      env={
        **os.environ,
        "PYTHONPATH": str(ROOT),
        "TF_POPLAR_FLAGS": "",
        **variables,
      },
      capture_output=True,
      text=True,
    )

  return command


@marks.needs_built_in_model
def test_runs_as_python_would(command):
  result = command(
    "run", "--ipus", "4", "my code/program.py", "4", "--help", "--ipus"
  )
  assert result.returncode == 7, result.stderr
  assert (
    result.stdout
    == "__main__ ['my code/program.py', '4', '--help', '--ipus']\n"
  )
  assert result.stderr.startswith(
    "ipu-addons: running on the built-in IPU model, not"
  )


@marks.needs_built_in_model
@marks.exhaustive
def test_an_exception_shows_the_programs_frames(command):
  result = command("run", "--ipus", "4", "my code/program.py", "8")
  assert result.returncode == 1
  assert 'last):\n  File "my code/program.py"' in result.stderr
  assert "Unsupported number of IPUs requested" in result.stderr


PARENT = """
import subprocess, sys
print(__name__, sys.argv[1:], flush=True)
child = [sys.executable, "my code/program.py", "8"]
sys.exit(subprocess.call(child))
"""


@marks.needs_built_in_model
@marks.exhaustive
def test_a_module_and_the_python_that_it_starts(command, tmp_path):
  (tmp_path / "package").mkdir()
  (tmp_path / "package/__main__.py").write_text(PARENT)
  result = command("run", "--ipus", "4", "-m", "package", "-m", "--", "x")
  assert result.stdout.splitlines() == [
    "__main__ ['-m', '--', 'x']",
    "__main__ ['my code/program.py', '8']",
  ]
  assert "Unsupported number of IPUs requested" in result.stderr


@pytest.mark.parametrize(
  ("arguments", "flags", "words"),
  [
    ([], "", "required: COMMAND"),
    (["run"], "", "give the SCRIPT"),
    (["run", "absent.py"], "", "no script at absent.py"),
    (["run", "-m", "absent.module"], "", "no module named absent"),
    (
      ["run", "--ipus", "0", "my code/program.py"],
      "",
      "a number of IPUs, not '0'",
    ),
    (
      ["run", "my code/program.py"],
      "--tiles=4",
      "Unknown flag in TF_POPLAR_FLAGS",
    ),
  ],
)
def test_bad_input(command, arguments, flags, words):
  result = command(*arguments, TF_POPLAR_FLAGS=flags)
  assert result.returncode != 0
  assert words in result.stderr and "Traceback" not in result.stderr


@marks.needs_built_in_model
@marks.exhaustive
def test_the_layers_do_not_install_the_model():
  code = "import ipu_tensorflow_addons.keras, tensorflow.python.ipu"
  result = subprocess.run(
    [sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True
  )
  assert "No module named 'tensorflow.python.ipu'" in result.stderr
