"""`run --instances`, with real processes."""

import importlib.util
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import ipu_tensorflow_addons
from ipu_tensorflow_addons.testing import marks

ROOT = Path(ipu_tensorflow_addons.__file__).parents[1]

needs_mpi = pytest.mark.skipif(
  not importlib.util.find_spec("mpi4py"), reason="It needs MPICH and mpi4py."
)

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
  seen = tf.keras.metrics.Sum()
  seen.update_state(rank + 1)
assert seen.result() == size * (size + 1) / 2
MPI.COMM_WORLD.Barrier()
ranks = ipu.distributed.allgather(rank).numpy().tolist()
with open(f"{rank}.json", "w") as file:
  json.dump([model.get_weights()[0].tolist(), history["loss"], ranks], file)
"""


@pytest.fixture
def run(tmp_path):
  def run(program, *options, within=()):
    (tmp_path / "program.py").write_text(program)
    command = [sys.executable, "-m", "ipu_tensorflow_addons", "run"]
    return subprocess.run(
      [*within, *command, *options, "program.py"],
      cwd=tmp_path,
      env={**os.environ, "PYTHONPATH": str(ROOT), "TF_POPLAR_FLAGS": ""},
      capture_output=True,
      text=True,
      timeout=300,
    )

  return run


@marks.exhaustive
@pytest.mark.parametrize("instances", [1, pytest.param(2, marks=needs_mpi)])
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
@needs_mpi
@pytest.mark.parametrize(
  "ending, status, message",
  [
    ("raise KeyError('its fault')", 1, "its fault"),
    ("os.kill(os.getpid(), 9)", 137, "instance 1 ended with status 137"),
    ("sys.exit()", 1, "Another instance has ended before this exchange"),
    ("os._exit(0)", 1, "instance 1 ended without waiting for the others"),
  ],
)
def test_if_one_dies_the_others_end_with_its_error(
  run, ending, status, message
):
  program = f"""
import os, popdist, sys, time
if popdist.getInstanceIndex():
  {ending}
popdist.synchronize()
time.sleep(1000)
"""
  result = run(program, "--instances", "2")
  assert result.returncode == status and message in result.stderr


@marks.exhaustive
@needs_mpi
def test_a_forked_child_ends_by_itself(run):
  program = """
import os, sys, popdist
if popdist.getInstanceIndex() == 0:
  if not os.fork():
    sys.exit()
  assert os.wait()[1] == 0
popdist.synchronize()
print("met")
"""
  result = run(program, "--instances=2")
  assert (result.returncode, result.stdout.count("met")) == (0, 2)


@marks.exhaustive
@needs_mpi
def test_runs_whose_launchers_have_one_id_share_and_leave_no_memory(run):
  program = """
import os, popdist
print(*(line for line in open("/proc/self/maps") if "/dev/shm/" in line))
popdist.synchronize()
os._exit(3)
"""
  # As in a container, ids start from 1 each time.
  fresh_ids = ["unshare", "--map-root-user", "--pid", "--fork", "--mount-proc"]
  if subprocess.call([*fresh_ids, "true"]):
    pytest.skip("It needs a namespace of process ids.")
  runs = [run(program, "--instances=2", within=fresh_ids) for _ in range(2)]
  first, second = (set(re.findall(r"/\S+/mpich_\w+", r.stdout)) for r in runs)
  assert first and second and not first & second
  assert not any(map(os.path.exists, first | second))


@marks.exhaustive
@needs_mpi
def test_nothing_listens_unless_hosts_are_named(run, monkeypatch):
  program = """
import contextlib, glob, os, popdist
popdist.synchronize()
ours, pid = set(), os.getpid()
for _ in range(3):  # This instance, its supervisor, and MPI's launcher.
  for link in glob.glob(f"/proc/{pid}/fd/*"):
    with contextlib.suppress(OSError):
      ours.add(os.readlink(link))
  pid = open(f"/proc/{pid}/stat").read().rpartition(")")[2].split()[1]
tables = map(open, glob.glob("/proc/net/tcp*"))
rows = [line.split() for table in tables for line in table]
listens = any(row[3] == "0A" and f"socket:[{row[9]}]" in ours for row in rows)
print(listens, popdist.getLocalInstanceIndex())
"""
  options = ["--instances=2", "--only-output-from-instance=1"]
  assert run(program, *options, "--host=localhost").stdout == "False 1\n"
  monkeypatch.setenv("HYDRA_LAUNCHER", "fork")  # In place of ssh.
  hosts = "--host=127.0.0.2,127.0.0.3"
  assert run(program, *options, hosts).stdout == "True 0\n"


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
