"""Follows a stand-in for Bazel, and outlives signals."""

import signal

import pytest

from tools.sweep import bazel


@pytest.fixture
def run(tmp_path):
  def run(script):
    path = tmp_path / "tools/bazel"
    path.parent.mkdir()
    path.write_text(
      "#!/bin/bash\n"
      "for a; do [[ $a == *json_file=* ]] && exec >${a#*=}; done\n" + script,
      "utf-8",
    )
    path.chmod(0o755)
    events = []
    runner = bazel.Bazel([str(path)], [])
    runner.test([], [], events.extend)
    return runner, events

  handlers = {number: signal.getsignal(number) for number in bazel._SIGNALS}
  yield run
  for number, handler in handlers.items():
    signal.signal(number, handler)


@pytest.mark.parametrize("written", ["caf\xc3\xa9", "caf\xe9"])
def test_a_name_need_not_be_ascii(run, written):
  _, events = run(f"""echo '"{written}"'""")
  assert events == ["caf\xe9"]


def test_a_second_signal_waits_for_the_report(run):
  signal.signal(signal.SIGTERM, lambda *_: pytest.fail("It was not held."))
  runner, _ = run("sleep 0.2; kill $PPID; sleep 0.2")
  assert runner.interrupted
  signal.raise_signal(signal.SIGTERM)
