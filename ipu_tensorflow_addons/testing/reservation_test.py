import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path
from xml.etree import ElementTree

import pytest

from ipu_tensorflow_addons.pod import dispatcher, locks, sweep_protocol, turns
from ipu_tensorflow_addons.sdk import hardware
from ipu_tensorflow_addons.testing import marks, reservation


@pytest.fixture
def start(tmp_path, monkeypatch):
  monkeypatch.setenv("IPU_ADDONS_POD", str(tmp_path))

  def start(script, ipus=2, timeout=60, first="", **options):
    code = f"import {reservation.__name__} as r\n{first}\n"
    code += f"r.run_program({ipus}, ['sh', '-c', {script!r}])"
    return subprocess.Popen(
      [sys.executable, "-Bc", code],
      cwd=Path(reservation.__file__).parents[2],
      env={
        **os.environ,
        hardware.SIMULATED_IPUS: "8",
        sweep_protocol.SWEEP_IPUS: "4",
        sweep_protocol.PATIENCE: "1000",
        "TEST_TIMEOUT": str(timeout + 1000),
        "XML_OUTPUT_FILE": str(tmp_path / "test.xml"),
      },
      stdout=subprocess.PIPE,
      stderr=subprocess.STDOUT,
      text=True,
      **options,
    )

  return start


def finish(process, directory):
  log, _ = process.communicate()
  cases = ElementTree.parse(directory / "test.xml").getroot()
  return process.returncode, log, sweep_protocol.read_record(cases)


def test_the_device_is_recorded_beside_the_cases(start, tmp_path):
  script = """
    echo $IPU_ADDONS_IPU_IDS $IPU_ADDONS_DEVICE_ID $TEST_TIMEOUT
    echo '<testsuites><testsuite><testcase/></testsuite></testsuites>' \
      >"$XML_OUTPUT_FILE"
  """
  with locks.reserve(1, hardware.aligned_devices(4), preferred=0):
    status, log, held = finish(start(script), tmp_path)
  assert (status, log) == (0, "2,3 9 60\n")
  assert (held["ipu_ids"], held["pod_ipus"]) == ([2, 3], [0, 1, 2, 3])
  assert held["simulated"]
  assert "<testcase" in (tmp_path / "test.xml").read_text()


@pytest.mark.parametrize(
  ("case", "failed", "skipped"),
  [
    ('<testcase name="a"/>', [], []),
    ('<testcase classname="T" name="a"><skipped/></testcase>', [], ["T.a"]),
    ('<testcase name="a" status="notrun"/>', [], [".a"]),
    ('<testcase name="a"><failure/></testcase>', [".a"], []),
  ],
)
def test_the_dispatcher_is_told_of_skips(
  start, tmp_path, monkeypatch, case, failed, skipped
):
  server = dispatcher.Dispatcher(lambda: hardware.aligned_devices(4), {})
  trials = []
  with server.inquiry() as inquiry:
    monkeypatch.setattr(inquiry, "add", trials.append)
  with server.serving() as address:
    monkeypatch.setenv(turns.ADDRESS, address)
    script = f"echo '<testsuite>{case}</testsuite>' >\"$XML_OUTPUT_FILE\""
    _, _, held = finish(start(script), tmp_path)
  assert [held["has_skips"], trials[0].has_skips] == 2 * [bool(skipped)]
  assert (trials[0].failed_cases, trials[0].skipped_cases) == (failed, skipped)


@marks.exhaustive
def test_waiting_is_no_part_of_the_timeout(start, tmp_path):
  # Two IPUs are free, but in different pairs.
  devices = hardware.aligned_devices(4)
  with locks.reserve(1, devices, 0), locks.reserve(1, devices, 2):
    process = start("true", timeout=2)
    while not (tmp_path / "promised-any").exists() and process.poll() is None:
      time.sleep(0.01)
    time.sleep(2.1)
  status, _, held = finish(process, tmp_path)
  assert status == 0
  assert held["waited"] > 2


@pytest.mark.parametrize(
  ("script", "timed_out"), [("exec sleep 60", True), ("kill -9 $$", False)]
)
def test_a_test_that_does_not_finish_fails(start, tmp_path, script, timed_out):
  status, log, held = finish(start(script, timeout=1), tmp_path)
  assert (status, held["timed_out"]) == (1, timed_out)
  assert ("Timed out" if timed_out else "signal 9") in log.splitlines()[-1]


def test_what_a_test_leaves_running_ends_before_its_ipus_are_free(
  start, tmp_path
):
  script = "setsid sh -c 'sleep 600 & echo $!; wait' & sleep 0.2"
  status, log, _ = finish(start(script), tmp_path)
  assert status == 0
  assert not Path("/proc", str(int(log))).exists()


@pytest.mark.parametrize(
  "xml", ["", "<testsuites/>", "<testsuite><testcase/></testsuite>"]
)
def test_the_record_survives_any_rules_xml(start, tmp_path, xml):
  script = f"echo '{xml}' >$XML_OUTPUT_FILE"
  assert finish(start(script), tmp_path)[2]["ipu_ids"] == [0, 1]


def test_with_no_dispatcher_a_rerun_still_goes_elsewhere(start, tmp_path):
  groups = [
    finish(start(script), tmp_path)[2]["ipu_ids"]
    for script in ("false", "true", "true")
  ]
  assert groups == [[0, 1], [2, 3], [0, 1]]


def test_the_dispatcher_learns_how_much_memory_a_test_waits_with(
  start, monkeypatch
):
  dispatcher, test = socket.socketpair()
  with dispatcher, dispatcher.makefile() as messages:
    with test:
      monkeypatch.setenv(turns.ADDRESS, str(test.fileno()))
      process = start(
        "true", first="data = b'x' * 100 * 2**20", pass_fds=[test.fileno()]
      )
    verb, memory = json.loads(messages.readline())
  process.communicate()
  assert verb == "weigh"
  assert 100 < memory / 2**20 < 200


def test_a_test_that_can_never_fit_does_not_wait(start):
  process = start("true", ipus=8)
  assert "has no group of 8 IPUs" in process.communicate()[0]
  assert process.returncode == 1
