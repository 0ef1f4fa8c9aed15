import concurrent.futures
import contextlib
import random
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from ipu_tensorflow_addons.pod import locks
from ipu_tensorflow_addons.sdk import hardware

DEVICES = hardware.aligned_devices(8)
HOLDER = """
import os, sys
from ipu_tensorflow_addons.pod import locks
from ipu_tensorflow_addons.sdk import hardware
devices = hardware.aligned_devices(8)
with locks.reserve(8, devices) as device, locks.Locks("attached") as held:
  attached = locks.attach([device], held, 0, 0)
  if not os.fork():  # This child outlives the holder.
    print(attached.id, flush=True)
  sys.stdin.read()
"""


@pytest.fixture(autouse=True)
def pod(tmp_path, monkeypatch):
  monkeypatch.setenv("IPU_ADDONS_POD", str(tmp_path))


def attachable():
  with locks.Locks("attached") as held:
    return locks.attach(DEVICES, held, patience=0, poll=0)


def test_a_killed_process_frees_its_ipus():
  with subprocess.Popen(
    [sys.executable, "-Bc", HOLDER],
    cwd=Path(locks.__file__).parents[2],
    stdin=subprocess.PIPE,
    stdout=subprocess.PIPE,
  ) as holder:
    assert holder.stdout.readline() == b"14\n"
    assert (locks.reserved(range(8)), attachable()) == (set(range(8)), None)
    holder.kill()
    holder.wait()
    assert (locks.reserved(range(8)), attachable()) == (set(), DEVICES[0])


def test_narrow_tests_leave_wide_groups_whole():
  with contextlib.ExitStack() as held:

    def reserve(size, preferred=None):
      return held.enter_context(locks.reserve(size, DEVICES, preferred)).ipus

    assert reserve(1, preferred=6) == (6,)
    assert reserve(1, preferred=6) == (7,)
    assert reserve(2) == (4, 5)
    assert reserve(4) == (0, 1, 2, 3)


def test_a_wide_test_goes_before_narrow_ones_that_came_later(tmp_path):
  order = []

  def run(size):
    with locks.reserve(size, DEVICES):
      order.append(size)

  wide, narrow = (threading.Thread(target=run, args=[n]) for n in (8, 1))
  with locks.reserve(1, DEVICES):
    wide.start()
    while not (tmp_path / "promised-any").exists():
      time.sleep(0.01)
    narrow.start()
    narrow.join(0.3)
  wide.join()
  narrow.join()
  assert order == [8, 1]


def test_no_ipu_is_reserved_twice():
  def run(size):
    with locks.reserve(size, DEVICES) as device, locks.Locks(
      "attached"
    ) as held:
      attached = locks.attach([device], held, patience=0, poll=0)
      time.sleep(0.01)
    return attached and len(attached.ipus)

  sizes = random.Random(0).choices([1, 1, 2, 4, 8], k=40)
  with concurrent.futures.ThreadPoolExecutor(10) as pool:
    assert list(pool.map(run, sizes)) == sizes


def test_each_partition_has_its_own_locks():
  partitions = [{}, *({"IPUOF_VIPU_API_PARTITION_ID": name} for name in "ab")]
  directories = {
    locks.directory({**partition, hardware.SIMULATED_IPUS: simulated})
    for partition in partitions
    for simulated in ("", "4")
  }
  assert len(directories) == 6


def test_a_partition_has_the_same_locks_however_it_is_spelt():
  plain = {"IPUOF_CONFIG_PATH": "/a/p.conf"}
  other = {"IPUOF_CONFIG_PATH": "/a/./p.conf", "IPUOF_VIPU_API_HOST": ""}
  assert locks.directory(plain) == locks.directory(other)
