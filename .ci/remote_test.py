"""Runs tests on the farm, from copies of the checkout that share its cache.

Run them in a configured checkout: venv/bin/python -m pytest .ci/remote_test.py
"""

import contextlib
import json
import re
import subprocess
from pathlib import Path

import pytest
from checkout import ROOT, Checkout

SIZES = {"a": 1, "b": 1, "c": 2, "d": 2, "e": 4, "f": 8, "g": 8, "h": 16}
BUILD = f"""
load("//tools/rules:defs.bzl", "ipu_py_library", "ipu_py_test")
ipu_py_library(name = "light")
[
  ipu_py_test(name = name, srcs = ["light.py"], ipus = ipus, runner = ":light")
  for name, ipus in {SIZES}.items()
]
"""
# It keeps its own record of runs, which no cache can replay.
LIGHT = """
import os, signal, sys, time
from pathlib import Path

size = os.environ["IPU_ADDONS_SIMULATED_IPUS"]
with open({ledger!r}, "a") as ledger:
  print(os.environ["TEST_TARGET"], size, file=ledger)
if "fail" in sys.argv:
  sys.exit("Wrong numbers.")
if "kill" in sys.argv and size == "4":
  worker = Path(os.environ["IPU_ADDONS_POD"]).with_name("pid").read_text()
  os.kill(int(worker), signal.SIGKILL)
  time.sleep(600)
time.sleep(600 if "hang" in sys.argv else 0.5)
"""
LAYERS = "//ipu_tensorflow_addons/keras/layers"


def processes():
  """Returns the parent of each living process."""
  parents = {}
  for path in Path("/proc").glob("[0-9]*"):
    with contextlib.suppress(OSError):
      stat = (path / "stat").read_bytes()
      state, parent, *_ = stat.rpartition(b")")[2].split()
      if state != b"Z":
        parents[int(path.name)] = int(parent)
  return parents


@contextlib.contextmanager
def farm(directory, sizes=("4", "16")):
  """Yields the URL of a farm with workers of these numbers of IPUs."""
  command = [ROOT / ".ci/farm/start", directory, *sizes]
  with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as script:
    try:
      url = script.stdout.readline().strip()
      assert url.startswith("grpc://127.0.0.1:")
      yield url
    finally:
      parents, family = processes(), [script.pid]
      for member in family:
        family += [pid for pid in parents if parents[pid] == member]
      script.terminate()
  assert not processes().keys() & family


@pytest.fixture(scope="module")
def url(tmp_path_factory):
  with farm(tmp_path_factory.mktemp("farm")) as url:
    yield url


@pytest.fixture(scope="module")
def ledger(tmp_path_factory):
  return tmp_path_factory.mktemp("runs") / "ledger"


@pytest.fixture
def runs(ledger):
  """Returns a function that lists this test's runs, as (label, pod size)."""
  ledger.write_text("")
  return lambda: [
    (label, int(size))
    for label, size in map(str.split, ledger.read_text().splitlines())
  ]


@contextlib.contextmanager
def configured(directory, options, ledger):
  checkout = Checkout(directory, "9.0.0")
  light = LIGHT.format(ledger=str(ledger))
  checkout.write({"scratch/BUILD": BUILD, "scratch/light.py": light})
  checkout.borrow_the_roots_packages()
  try:
    checkout.run(f"bash configure --stack current --simulate-ipus 16 {options}")
    yield checkout
  finally:
    # The user's cache may link to this environment, until it is gone.
    checkout.run("rm -rf .venv-builds; bazel clean --expunge")


@pytest.fixture(scope="module")
def first(tmp_path_factory, url, ledger):
  directory = tmp_path_factory.mktemp("first")
  with configured(directory, f"--remote-executor {url}", ledger) as checkout:
    yield checkout


@pytest.fixture(scope="module")
def second(tmp_path_factory, url, ledger):
  directory = tmp_path_factory.mktemp("second")
  with configured(directory, f"--remote-cache {url}", ledger) as checkout:
    yield checkout


def sweep(checkout, arguments, status=0):
  """Returns the report. A lost action would keep Bazel waiting for ever."""
  checkout.run(
    'rm -rf sweep-report; timeout 300 tools/bazel --output_base="$OUTPUT_BASE" '
    f"run //tools/sweep -- {arguments}",
    status,
  )
  return json.loads((checkout.path / "sweep-report/report.json").read_text())


def attempts(report):
  """Returns what `runs` does, but according to the report."""
  sizes = {pod["name"]: len(pod["ipu_ids"]) for pod in report["pods"]}
  return [
    (target["label"], sizes[attempt["pod"]])
    for target in report["targets"]
    for attempt in target["attempts"]
  ]


def test_a_sweep_uses_both_workers_and_routes_wide_tests(first, runs):
  real = f"{LAYERS}:layers_8_ipus_test"
  report = sweep(first, f"//scratch:all {real}")
  assert report["counts"]["passed"] == len(SIZES) + 1
  assert report["simulated"]
  assert sorted(attempts(report)) == sorted([*runs(), (real, 16)])
  assert {size for _, size in runs()} == {4, 16}
  for label, size in runs():
    assert SIZES[label.partition(":")[2]] <= size


@pytest.mark.parametrize(
  ("flag", "reason"),
  [
    ("--test_arg=fail", "Wrong numbers."),
    ("--define=ipu_addons_python=/absent", "no Python environment at /absent"),
  ],
)
def test_the_reason_for_a_failure_comes_back(first, flag, reason):
  (target,) = sweep(first, f"//scratch:a -- {flag}", status=1)["targets"]
  assert target["status"] == "failed"
  assert reason in target["reason"]


def test_a_killed_workers_test_runs_again_on_the_other(first, runs, tmp_path):
  with farm(tmp_path) as own:
    report = sweep(
      first, f"//scratch:all -- --test_arg=kill --remote_executor={own}"
    )
  assert report["counts"]["passed"] == len(SIZES)
  assert attempts(report) == [(f"//scratch:{name}", 16) for name in SIZES]
  (cut_short,) = [run for run in runs() if run[1] == 4]
  assert sorted(runs()) == sorted([*attempts(report), cut_short])


def test_a_test_that_no_worker_fits_fails(first, tmp_path):
  with farm(tmp_path, ["4"]) as own:
    arguments = "--queue-timeout 5 //scratch:a //scratch:h"
    report = sweep(first, f"{arguments} -- --remote_executor={own}", status=1)
  fits, too_wide = report["targets"]
  assert (fits["status"], too_wide["status"]) == ("passed", "failed")
  assert "none seems to have 16 IPUs" in too_wide["reason"]


def test_ctrl_c_frees_the_workers(first, runs, ledger):
  log = first.run(
    """
    tools/bazel --output_base="$OUTPUT_BASE" run //tools/sweep -- \\
      //scratch:g //scratch:h -- --test_arg=hang &
    until [[ -s $LEDGER ]]; do sleep 0.1; kill -0 $!; done
    kill -TERM $!; wait $!
    """,
    status=130,
    LEDGER=ledger,
  )
  assert "Cancelled 2 actions" in log
  assert sweep(first, "//scratch:h")["counts"]["passed"] == 1


def test_a_second_checkout_takes_model_results_from_the_cache(first, second):
  name = "effective_transformer_test"
  command = (
    f'bazel test "${{MODEL[@]}}" {LAYERS}:{name} --test_filter=Mismatched'
  )
  log = first.run(command)
  assert re.search(rf"{name} +PASSED", log)
  # The native library is built there too, unless an earlier test has done it.
  assert re.search(r"processes:.* [12] remote\.", log)

  log = second.run(f"{command}; cat bazel-testlogs/{LAYERS}/{name}/test.log")
  assert re.search(rf"{name} +\(cached\) PASSED", log)
  assert "2 remote cache hit" in log
  assert "device: the built-in IPU model" in log


def test_a_hardware_result_is_never_reused(first, second, runs):
  # Unlike the sweep, this leaves Bazel free to use its caches.
  command = "bazel test --test_tag_filters=hw_poplar_test //scratch:h"
  for count, checkout in enumerate([first, first, second], 1):
    assert "(cached)" not in checkout.run(command)
    assert len(runs()) == count

  for count in (4, 5):
    report = sweep(first, "//scratch:h -- --cache_test_results=yes")
    assert len(runs()) == count
    assert report["start"] < report["targets"][0]["start"]
