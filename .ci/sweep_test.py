"""Sweeps tests that only hold IPUs or misbehave, on a simulated pod."""

import concurrent.futures
import itertools
import json
import os
import re
import tempfile

import pytest
from checkout import PLAIN_BAZEL, Checkout

LOAD = 'load("//tools/rules:defs.bzl", "ipu_py_library", "ipu_py_test")\n'
MIX = """
[
  ipu_py_test(name = "hold_%d" % i, ipus = ipus, args = ["0.5"],
    srcs = ["none.py"], runner = "//benchmarks:hold_ipus")
  for i, ipus in enumerate([1, 1, 1, 2, 2, 4, 8, 16])
]
ipu_py_test(name = "no_hardware", srcs = ["none.py"])
"""
TROUBLE = """
ipu_py_library(name = "trouble")
[
  ipu_py_test(name = name, ipus = 2, args = [name], timeout = timeout,
    srcs = ["none.py"], runner = ":trouble")
  for name, timeout in [
    ("fail", "long"), ("flake", "long"), ("hang", "short"), ("good", "long")
  ]
]
"""
TROUBLE_RUNNER = """
import os, pathlib, sys, time
mark = pathlib.Path(os.environ["IPU_ADDONS_POD"], sys.argv[3])
first = not mark.exists()
mark.touch()
if mark.name == "fail" or (mark.name == "flake" and first):
  sys.exit("It <b>broke</b>.")
if mark.name == "hang":
  time.sleep(600)
"""
SWEEP = "bazel run //tools/sweep -- --report 'a report' "
NEWEST = pytest.mark.parametrize("bazel_version", ["9.0.0"])


def prepare(checkout, pod):
  checkout.run("rm -rf 'a report' .sweep-*")
  checkout.use_the_roots_environment()
  with open(checkout.path / ".bazelrc.user", "a") as options:
    print("build --define=ipu_addons_simulated_ipus=8", file=options)
    print(f"build --test_env=IPU_ADDONS_POD={pod}", file=options)
  checkout.write(
    {
      "scratch/mix/BUILD": LOAD + MIX,
      "scratch/mix/none.py": "",
      "scratch/trouble/BUILD": LOAD + TROUBLE,
      "scratch/trouble/none.py": "",
      "scratch/trouble/trouble.py": TROUBLE_RUNNER,
    }
  )
  return checkout


@pytest.fixture
def pod(checkout, tmp_path):
  prepare(checkout, tmp_path)
  return tmp_path


def targets(checkout):
  report = json.loads((checkout.path / "a report/report.json").read_bytes())
  assert report["simulated"]
  return {t["label"].partition(":")[2]: t for t in report["targets"]}


def statuses(checkout):
  return {name: target["status"] for name, target in targets(checkout).items()}


def assert_shared_properly(*reports):
  ran = [t for report in reports for t in report.values() if t["attempts"]]
  for target in ran:
    first, size = target["ipu_ids"][0], target["ipus"]
    assert target["ipu_ids"] == list(range(first, first + size))
    assert first % size == 0
  together = [
    (a, b)
    for a, b in itertools.combinations(ran, 2)
    if a["start"] < b["end"] and b["start"] < a["end"]
  ]
  assert together
  for a, b in together:
    assert set(a["ipu_ids"]).isdisjoint(b["ipu_ids"])


def test_a_first_sweep_and_a_planned_one(checkout, pod):
  methods = ["as IPUs come free", "scheduled from their durations"]
  checkout.write(
    {
      "scratch/c, i.bazelrc": f"test --test_env=IPU_ADDONS_POD={pod}/from-rc",
      ".sweep-history.sqlite": "Not a database.",
    }
  )
  run = "--bazelrc='scratch/c, i.bazelrc' run //tools/sweep"
  options = "--report 'a report' //scratch/mix:all"
  commands = {
    f"bazel {run} -- {options}": 1,
    f"{PLAIN_BAZEL} {run} -- --allow-not-run {options}": 0,
  }
  for method, (command, status) in zip(methods, commands.items()):
    log = checkout.run(command, status)
    assert method in log
    assert "7 passed, 0 flaky, 0 failed, 1 not run" in log
    found = targets(checkout)
    assert "needs a group of 16 IPUs" in found["hold_7"]["reason"]
    assert found["hold_0"]["attempts"][0]["pod"].endswith(":from-rc")
    assert_shared_properly(found)


def test_failures_timeouts_and_flakes(checkout, pod):
  log = checkout.run(
    "bazel run --test_timeout 2,60,60,60 //tools/sweep -- --report 'a report' "
    "--reruns 1 //scratch/trouble:all",
    status=1,
  )
  assert {
    name: (target["status"], target["attempts"][0]["reason"])
    for name, target in targets(checkout).items()
  } == {
    "fail": ("failed", "It <b>broke</b>."),
    "flake": ("flaky", "It <b>broke</b>."),
    "good": ("passed", ""),
    "hang": ("failed", "It timed out."),
  }, log


ON_A_BAD_POD = {
  "scratch/bad/BUILD": LOAD
  + """
ipu_py_library(name = "runner")
[
  ipu_py_test(name = name, ipus = ipus, srcs = ["none.py"], runner = ":runner")
  for name, ipus in [("flaky", 1), ("broken", 2), ("wide", 4)] +
  [("good_%d" % i, 1 + i % 2) for i in range(8)]
]
""",
  "scratch/bad/none.py": "",
  "scratch/bad/runner.py": """
import os, pathlib, sys, time
if "1" in os.environ["IPU_ADDONS_IPU_IDS"].split(","):
  sys.exit("Wrong numbers.")
name = os.environ["TEST_TARGET"].partition(":")[2]
mark = pathlib.Path(os.environ["IPU_ADDONS_POD"], name)
first = not mark.exists()
mark.touch()
if name == "broken" or (name == "flaky" and first):
  sys.exit("It broke.")
time.sleep(0.3)
""",
}


@NEWEST
def test_a_bad_ipu_a_flaky_test_and_a_broken_one(checkout, pod):
  checkout.write(ON_A_BAD_POD)
  log = checkout.run(f"{SWEEP} --ipus 4 --reruns 1 //scratch/bad:all", status=1)
  found = statuses(checkout)
  named = [found.pop(name) for name in ("flaky", "broken", "wide")]
  assert named == ["flaky", "failed", "not run"], log
  assert set(found.values()) == {"passed"}
  assert "IPU 1 is suspect" in log
  report = checkout.path / "a report"
  assert "IPU 1 is suspect" in (report / "index.html").read_text()
  assert "Wrong numbers" not in (report / "junit.xml").read_text()
  (entry,) = json.loads((report / "report.json").read_bytes())["pods"]
  assert entry["suspect_ipu_ids"] == [1]
  log = checkout.run(f"{SWEEP} --failed --dry-run //scratch/bad:all")
  assert re.findall(r" IPUs  //\S*:(\w+)", log) == ["broken", "wide"]


CHANGES = {
  "scratch/changes/BUILD": LOAD
  + """
ipu_py_library(name = "library", data = glob(["*.txt"]))
ipu_py_test(name = "user", ipus = 1, deps = [":library"])
""",
  "scratch/changes/library.py": "",
  "scratch/changes/user.py": "def test_a(): pass",
  "scratch/changes/a.txt": "",
  "scratch/changes/c.txt": "",
}


@NEWEST
def test_changed_since(checkout, pod):
  checkout.write(CHANGES)
  sweep = (
    f"{SWEEP} --changed-since HEAD //scratch/changes:all //scratch/mix:hold_0"
  )

  def affected(change, options=""):
    log = checkout.run(f"{change}\n{sweep} --dry-run {options}\ngit checkout .")
    assert ("Any test may" in log) == ("conftest" in change), log
    return set(re.findall(r" IPUs  //\S*:(\w+)", log))

  try:
    checkout.run(
      "git init -q && git add . && "
      "git -c user.name=CI -c user.email=ci commit -qm."
    )
    assert affected("echo >>README.md") == set()
    assert affected("echo >>'scratch/changes/a.txt'") == {"user"}
    assert affected("rm scratch/changes/c.txt") == {"user"}
    assert affected("echo >>scratch/mix/BUILD") == {"hold_0"}
    assert affected("echo >>conftest.py") == {"user", "hold_0"}
    checkout.run(
      f"echo >>scratch/changes/library.py; {sweep} --exclude-ipus 0,1,3"
    )
    assert targets(checkout)["user"]["ipu_ids"] == [2]
    assert "::test_a" in (checkout.path / "a report/junit.xml").read_text()
    assert affected("git checkout .", "-- --test_env=A=1") == {"user"}
  finally:
    checkout.run("git checkout . && rm -rf .git")


def test_the_shell_can_name_the_folder_of_locks(checkout, pod):
  checkout.run("sed -i /IPU_ADDONS_POD/d .bazelrc.user")
  # A sandbox can write only to /tmp, unless it is told otherwise.
  with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
    checkout.run(
      f"{SWEEP} //scratch/mix:hold_0", IPU_ADDONS_POD=f"{folder}/pod"
    )
    assert os.path.exists(f"{folder}/pod/attached-0")


@NEWEST
def test_a_dry_run_of_some_sizes(checkout, pod):
  log = checkout.run(
    "cd scratch/mix; ../../tools/bazel --output_base=$OUTPUT_BASE run "
    "//tools/sweep -- --dry-run --sizes 2,4 --ipus 2 :all -:hold_3"
  )
  assert [
    line.split()[2:4] for line in log.splitlines() if " IPUs  " in line
  ] == [
    ["//scratch/mix:hold_4"],
    ["//scratch/mix:hold_5", "not"],
  ]
  assert list(pod.iterdir()) == []


@NEWEST
@pytest.mark.parametrize(
  ("arguments", "words"),
  [
    ("//scratch/mix:hold_7", "No test ran"),
    ("//scratch/mix:hold_0 //scratch/mix:no_hardware", "would not run"),
    ("//tools/rules:all", "has no hardware tests"),
    ("//scratch/mix:all //scratch/mix:absent", "no such target"),
    ("//scratch/mix:all //absent:all -- --keep_going", "no such package"),
    ("//scratch/mix:all -- --jbos=2", "--jbos"),
    ("--sizes 3 //scratch/mix:all", "They need [1, 2, 4, 8, 16] IPUs"),
    ("--report README.md //scratch/mix:all", "Choose another --report"),
    ("-- --define=ipu_addons_simulated_ipus=", "No IPUs were found"),
  ],
)
def test_refusals(checkout, pod, arguments, words):
  log = checkout.run(SWEEP + arguments, status=1)
  assert words in log.partition("sweep: error: ")[2]
  assert "Traceback" not in log


@NEWEST
def test_bad_usage(checkout, pod):
  log = checkout.run(SWEEP + "--ipus 0", status=2)
  assert "sweep: error: argument --ipus: expected 1 or more" in log
  page = checkout.path / "a report/index.html"
  assert "expected 1 or more" in page.read_text()
  checkout.run(SWEEP.replace("run", "run --jbos=2"), status=2)
  assert "has not started the sweep" in page.read_text()


@NEWEST
def test_ctrl_c_frees_the_ipus_and_writes_the_report(checkout, pod):
  checkout.run(
    f"""
    set -m  # A process group of its own, as a terminal gives.
    {SWEEP} //scratch/trouble:hang //scratch/trouble:good >log 2>&1 &
    until [[ -e $POD/hang ]] && grep -q passed log; do sleep 0.1; kill -0 $!; done
    kill -INT -- -$!
    while ! grep -q "sweep: interrupted" log; do sleep 0.1; ((++i < 300)); done
    for lock in "$POD"/reserved-*; do flock --nonblock "$lock" true; done
    """,  # noqa: E501
    POD=pod,
  )
  assert statuses(checkout) == {"good": "passed", "hang": "not run"}


def test_kill_9_frees_the_ipus_and_leaves_a_true_report(checkout, pod):
  checkout.run(
    """
    tools/bazel --output_base="$OUTPUT_BASE" run //tools/sweep -- \\
      --report 'a report' //scratch/trouble:hang >log 2>&1 &
    until [[ -e $POD/hang ]]; do sleep 0.1; kill -0 $!; done
    kill -KILL $!
    for lock in "$POD"/reserved-*; do flock --wait 60 "$lock" true; done
    """,
    POD=pod,
  )
  assert statuses(checkout) == {"hang": "not run"}
  assert "was killed" in (checkout.path / "a report/index.html").read_text()


@NEWEST
def test_two_sweeps_share_a_pod(checkout, pod, tmp_path_factory):
  other = prepare(Checkout(tmp_path_factory.mktemp("other"), "9.0.0"), pod)
  try:
    other.run("bazel build //tools/sweep")
    with concurrent.futures.ThreadPoolExecutor() as pool:
      command = SWEEP + "--allow-not-run //scratch/mix:all"
      logs = list(pool.map(lambda c: c.run(command), [checkout, other]))
    assert all("7 passed" in log for log in logs)
    assert_shared_properly(targets(checkout), targets(other))
  finally:
    other.run("bazel clean --expunge")
