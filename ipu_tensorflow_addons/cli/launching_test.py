"""`run --instances`, with real processes."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import ipu_tensorflow_addons
from ipu_tensorflow_addons.testing import marks

ROOT = Path(ipu_tensorflow_addons.__file__).parents[1]

TRAIN = """
import json
import numpy as np, popdist, popdist.tensorflow, tensorflow as tf
import horovod.tensorflow as hvd
from mpi4py import MPI
from tensorflow.python import ipu
from tensorflow.python.ipu.distributed import popdist_strategy

rank, size = hvd.rank(), hvd.size()
popdist.tensorflow.set_ipu_config(ipu.config.IPUConfig()).configure_ipu_system()
x, y = (np.load(f"{name}.npy") for name in "xy")
own = lambda a: np.concatenate(a.reshape(4, size, -1, a.shape[1])[:, rank])
with popdist_strategy.PopDistStrategy().scope():
  start = tf.keras.initializers.Constant(rank + 1)
  dense = tf.keras.layers.Dense(1, use_bias=False, kernel_initializer=start)
  model = tf.keras.Sequential([tf.keras.Input((3,)), dense])
  scalar = lambda y, z: tf.reduce_mean((y - z) ** 2)
  loss = "mse" if size == 1 else scalar
  model.compile(tf.keras.optimizers.SGD(0.1), loss, steps_per_execution=2)
  history = model.fit(own(x), own(y), 2, shuffle=False, verbose=0).history
  if not rank:
    model.save_weights("model.weights.h5")
MPI.COMM_WORLD.Barrier()
ranks = ipu.distributed.allgather(rank).numpy().tolist()
with open(f"{rank}.json", "w") as file:
  json.dump([model.get_weights()[0].tolist(), history["loss"], ranks], file)
"""


@pytest.fixture
def run(tmp_path):
  def run(program, *options):
    (tmp_path / "program.py").write_text(program)
    command = [sys.executable, "-m", "ipu_tensorflow_addons", "run"]
    return subprocess.run(
      [*command, *options, "program.py"],
      cwd=tmp_path,
      env={**os.environ, "PYTHONPATH": str(ROOT), "TF_POPLAR_FLAGS": ""},
      capture_output=True,
      text=True,
      timeout=300,
    )

  return run


@marks.exhaustive
@pytest.mark.parametrize("instances", [1, 2])
def test_four_replicas_take_the_steps_of_one_batch_however_they_are_shared(
  run, tmp_path, instances
):
  random = np.random.default_rng(0)
  x, y = random.normal(size=(32, 3)), random.normal(size=(32, 1))
  np.save(tmp_path / "x", x.astype(np.float32))
  np.save(tmp_path / "y", y.astype(np.float32))
  options = [f"--num-instances={instances}", "--num-replicas", "4", "-vv"]
  result = run(TRAIN, *options, "--vipu-partition", "any", "python3")
  assert result.returncode == 0, result.stderr

  w, losses = np.ones((3, 1)), []
  for xs, ys in zip(np.split(x, 4), np.split(y, 4)):
    losses.append(np.mean((xs @ w - ys) ** 2))
    w -= 0.1 * 2 * xs.T @ (xs @ w - ys) / 8
  for rank in range(instances):
    text = (tmp_path / f"{rank}.json").read_text()
    weights, loss, ranks = json.loads(text)
    np.testing.assert_allclose(weights, w, 1e-5)
    np.testing.assert_allclose(loss, [np.mean(losses)], 1e-5)
    assert ranks == list(range(instances))


@marks.exhaustive
def test_if_one_dies_the_others_end_with_its_error(run):
  program = """
import popdist, time
popdist.synchronize()
if popdist.getInstanceIndex():
  raise KeyError("the second's fault")
time.sleep(1000)
"""
  result = run(program, "--instances", "2")
  assert result.returncode == 1 and "the second's fault" in result.stderr
  assert "instance 1 ended with status 1" in result.stderr


@marks.exhaustive
def test_a_file_of_stand_ins_reaches_the_program(run, tmp_path):
  (tmp_path / "my ops.py").write_text(
    "from ipu_tensorflow_addons import ipu_model\n"
    "ipu_model.custom_op('hello')(lambda *_: print('stood in'))\n",
    encoding="utf-8-sig",
  )
  program = """
from tensorflow.python import ipu
ipu.custom_ops.precompiled_user_op([], "libhello.so")
"""
  assert run(program, "--ops", "my ops.py").stdout == "stood in\n"


@pytest.mark.parametrize(
  "options, message",
  [
    ("--instances 2 --replicas 3", "must be a multiple of the 2 instances"),
    ("--instances 2 --only-output-from-instance 2", "must be from 0 to 1"),
    ("--ops missing.py", "There is no file of stand-ins"),
  ],
)
def test_bad_options_get_one_message(run, options, message):
  result = run("", *options.split())
  assert result.returncode == 1 and message in result.stderr
  assert "Traceback" not in result.stderr
