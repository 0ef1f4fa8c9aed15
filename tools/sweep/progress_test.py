import os
import sys

from ipu_tensorflow_addons.pod import locks
from ipu_tensorflow_addons.sdk import hardware
from tools.sweep import ipus, progress


def test_progress_outlives_its_reader(monkeypatch):
  reader, writer = os.pipe()
  os.close(reader)
  with open(writer, "w") as pipe:
    monkeypatch.setattr(sys, "stdout", pipe)
    progress.show("passed")


def test_a_terminal_shows_the_busy_ipus_of_the_tests_pod(
  tmp_path, monkeypatch, capsys
):
  monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
  monkeypatch.setattr(progress, "_REFRESH_SECONDS", 0)
  pod = ipus.Ipus(hardware.aligned_devices(4), lock_directory=tmp_path)
  with locks.Locks("reserved", tmp_path) as held:
    held.take([0, 2])
    progress.Progress([], pod).refresh()
  assert "2 IPUs busy #.#." in capsys.readouterr().out
