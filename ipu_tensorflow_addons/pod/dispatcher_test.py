import concurrent.futures
import os
import subprocess
import sys

import pytest

from ipu_tensorflow_addons._support.command import UserError
from ipu_tensorflow_addons.pod import faults, gate, turns
from ipu_tensorflow_addons.pod.dispatcher import Dispatcher
from ipu_tensorflow_addons.pod.waiting_list import Stage, Ticket, WaitingList
from ipu_tensorflow_addons.sdk import hardware

DEVICES = hardware.aligned_devices(4)


def waiting_list(stage, durations, **sizes):
  def choices(test, part, size):
    return [device for device in DEVICES if len(device.ipus) == size]

  waiting = WaitingList(DEVICES, choices, durations)
  for test, size in sizes.items():
    waiting.add(Ticket(test, "", size, stage))
  return waiting


def test_the_most_work_goes_first_and_the_rest_fills_in():
  durations = {"short": 1, "long": 30, "wide": 5, "pair": 2}
  waiting = waiting_list(
    Stage.READY, durations, short=1, wide=4, long=1, pair=2
  )
  started = [
    (ticket.test, device.ipus) for ticket, device in waiting.to_start()
  ]
  assert started == [("long", (0,)), ("pair", (2, 3)), ("short", (1,))]


def test_only_a_pods_worth_of_tests_get_ready_ahead():
  waiting = waiting_list(Stage.ARRIVED, {}, **dict.fromkeys("abcdefg", 4))
  waiting.add(Ticket("running", "", 1, Stage.HOLDING, (0,)))
  while ticket := waiting.to_prepare():
    ticket.stage = Stage.READY
  assert len(waiting.at(Stage.READY)) == 4
  waiting.add(Ticket("fits now", "", 2, Stage.ARRIVED))
  assert waiting.to_prepare().test == "fits now"


@pytest.mark.parametrize(
  ("mebibytes", "ready"), [(64, 13), (128, 7), (256, 4), (4096, 4)]
)
def test_small_tests_share_a_place_to_wait_in(mebibytes, ready):
  waiting = waiting_list(Stage.ARRIVED, {}, **{f"t{i}": 4 for i in range(40)})
  waiting.add(Ticket("running", "", 1, Stage.HOLDING, (0,)))
  while ticket := waiting.to_prepare():
    ticket.stage, ticket.memory = Stage.READY, mebibytes * 2**20
  assert len(waiting.at(Stage.READY)) == ready


def test_a_test_that_hangs_up_gives_its_ipus_to_the_next():
  with Dispatcher(lambda: DEVICES, {}).serving() as address:
    first, second = turns.Connection(address), turns.Connection(address)
    assert first.start("a", "", 1).preferred == 0
    with concurrent.futures.ThreadPoolExecutor() as pool:
      turn = pool.submit(second.start, "b", "", 4)
      assert not concurrent.futures.wait([turn], 0.2).done
      first.close()
      assert turn.result(60).choices == [DEVICES[-1]]
  with pytest.raises(UserError, match="cannot be reached"):
    second.finish(True)
  second.close()


def test_the_gate_hands_its_connection_on():
  command = [sys.executable, "-IS", gate.__file__, "2", "/bin/sh", "-c"]
  command.append(f"test -S /proc/self/fd/${turns.ADDRESS}")
  with Dispatcher(lambda: DEVICES, {}).serving() as address:
    variables = {**os.environ, turns.ADDRESS: address, "TEST_TARGET": '//a:"é'}
    subprocess.run(command, env=variables, check=True, timeout=60)
  late = subprocess.run(command, env=variables, capture_output=True, text=True)
  assert late.returncode and late.stderr.startswith("Not run")


def test_faults_are_read_as_people_type_them():
  text = " 0:Refuse, 3:wrong:.25 2:hang:1.0,"
  found = faults.read({faults.VARIABLE: text, hardware.SIMULATED_IPUS: "4"})
  assert found == [(0, "refuse", 1), (3, "wrong", 0.25), (2, "hang", 1)]


@pytest.mark.parametrize("text", ["0", "0:melt", "0:hang:2", "4:hang"])
def test_a_bad_fault_is_refused(text):
  with pytest.raises(UserError, match=f"has '{text}'"):
    faults.read({faults.VARIABLE: text, hardware.SIMULATED_IPUS: "4"})


def test_a_fault_with_a_rate_strikes_now_and_then(monkeypatch):
  monkeypatch.setenv(hardware.SIMULATED_IPUS, "4")
  monkeypatch.setenv(faults.VARIABLE, "1:wrong:0.25")
  assert 150 < sum(bool(faults.draw([0, 1])) for _ in range(1000)) < 350
  assert not any(faults.draw([2, 3]) for _ in range(100))
