import os

import pytest

from ipu_tensorflow_addons._support import isolation
from ipu_tensorflow_addons.testing import marks


@pytest.mark.parametrize(
  ("code", "reason", "log"),
  [
    ("1 / 0", "ZeroDivisionError: division by zero", "Traceback"),
    ("print('bye'); os.abort()", "died of signal 6", "bye"),
    ("os._exit(0)", "exited with status 0", ""),
    pytest.param(
      "time.sleep(99)", "did not finish in 3 s", "", marks=marks.exhaustive
    ),
  ],
)
def test_a_failure_does_not_stop_the_next_call(code, reason, log):
  with isolation.Worker(seconds=3) as worker:
    assert worker.call("os", "getpid") != os.getpid()
    with pytest.raises(isolation.Failure, match=reason) as failure:
      worker.call("builtins", "exec", f"import os, time; {code}", {})
    assert failure.value.log.startswith(log)
    assert worker.call("builtins", "print", "noise") is None
    assert worker.call("operator", "mul", "é", 10**6) == "é" * 10**6


def test_the_process_ends_with_its_worker():
  with isolation.Worker(seconds=60) as worker:
    pid = worker.call("os", "getpid")
  with pytest.raises(ProcessLookupError):
    os.kill(pid, 0)
