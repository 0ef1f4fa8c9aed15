"""Makes the flags by which `bazel test` leaves the IPUs to the sweep.

Bazel starts many tests at once, in an order of its own. Each then waits for its
turn from the dispatcher, or on a remote worker for its locks.
"""

from __future__ import annotations

from ipu_tensorflow_addons.pod import locks, reservations, sweep_protocol, turns
from tools.sweep.ipus import Ipus
from tools.sweep.survey import Survey

# The dispatcher chooses among this many tests. One that waits takes about 5 MB,
# and a file descriptor of the sweep's.
_WAITING_TESTS = 256
_MAX_REMOTE_JOBS = 2500  # Bazel warns above this.
# How many seconds a test may wait for a group, once it has been started.
_PATIENCE = 7 * 24 * 3600
# A service refuses long timeouts (BuildGrid, those over two hours), but does
# not count the time in its own queue.
REMOTE_PATIENCE = 1800


def flags(test_count: int, ipus: Ipus, survey: Survey) -> list[str]:
  """Returns the flags that the sweep adds to the user's.

  Args:
    test_count: How many tests it runs.
    ipus: Those that the tests may use.
    survey: Gives the user's options.
  """
  patience = REMOTE_PATIENCE if ipus.remote else _PATIENCE
  timeouts = [str(seconds + patience) for seconds in survey.timeouts()]
  excluded = ",".join(map(str, ipus.excluded))
  common = [
    "--keep_going",
    "--cache_test_results=no",
    "--test_tag_filters=",
    f"--test_env={sweep_protocol.SWEEP_IPUS}={len(ipus.ids)}",
    f"--test_env={sweep_protocol.PATIENCE}={patience}",
    f"--test_env={reservations.EXCLUDED_IPUS}={excluded}",
    f"--test_timeout={','.join(timeouts)}",
  ]
  if ipus.remote:
    return [
      *common,
      f"--jobs={min(test_count + len(ipus.ids), _MAX_REMOTE_JOBS)}",
      # Bazel 7 and later would leave the logs of passes on the service.
      "--remote_download_outputs=all",
    ]
  jobs = len(ipus.ids) + min(test_count, _WAITING_TESTS)
  return [
    *common,
    f"--test_env={turns.ADDRESS}",
    f"--test_env={locks.DIRECTORY_VARIABLE}={ipus.lock_directory}",
    f"--sandbox_writable_path={ipus.lock_directory}",
    f"--jobs={jobs}",
    f"--local_test_jobs={jobs}",
  ]
