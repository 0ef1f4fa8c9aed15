"""Types the users' commands into a copy of the checkout, on each Bazel.

These tests start Bazel and reach package registries, so they are no Bazel
target. Run them in a configured checkout: venv/bin/python -m pytest .ci
"""

import os
import re
import subprocess
import sys
import zipfile

import pytest
from checkout import ROOT, Checkout

from ipu_tensorflow_addons import __version__
from tools.configure import mock_sdk

AWKWARD = """a b 'c' "d" [e] #f $g \\h \\"""


def results(log):
  """Returns the names of the tests that ran, as opposed to being cached."""
  return set(re.findall(r"^//\S*:(\S+) +(?:PASSED|FAILED) in", log, re.M))


def test_the_wheel_before_configure(checkout):
  checkout.run("""
    bazel run $WHEEL out/1 2.6.3
    (cd docs; ../tools/bazel --output_base="$OUTPUT_BASE" run $WHEEL -- ../out/2 2.6.3)
    bazel build $WHEEL
    bash bazel-bin/ipu_tensorflow_addons/tools/pip_package/build_pip_package 'out/3 x' 2.6.3
  """)  # noqa: E501
  wheels = list(checkout.path.glob(f"out/*/*-2.6.3+{__version__}-*.whl"))
  assert len(wheels) == 3
  assert len({wheel.read_bytes() for wheel in wheels}) == 1
  assert {
    n for n in zipfile.ZipFile(wheels[0]).namelist() if n.endswith(".py")
  } == {
    file
    for file in checkout.files
    if re.fullmatch(r"ipu_tensorflow_addons/.*(?<!_test)\.py", file)
  }
  assert "OUTPUT_DIR [TF_VERSION]" in checkout.run("bazel run $WHEEL -- --help")
  assert "TF_WHEEL KERAS_WHEEL" in checkout.run("bash configure --help")
  assert not (checkout.path / ".bazelrc.user").exists()


def test_every_file_has_a_target_and_every_test_is_in_a_suite(checkout):
  labels = checkout.run("bazel query 'kind(\"source file\", deps(//...))'")
  owned = {label[2:].replace(":", "/").lstrip("/") for label in labels.split()}
  python_files = {f for f in checkout.files if re.fullmatch(r"[^.].*\.py", f)}
  python_files -= {f for f in python_files if "examples/workspace/" in f}
  assert python_files - owned == set()
  strays = checkout.run(
    'bazel query "tests(//...) - tests($ALL) - tests($EXHAUSTIVE) '
    '- attr(tags, manual, //...)"'
  )
  assert not re.search("^//", strays, re.M)


def test_a_file_with_no_target_fails(checkout):
  checkout.use_the_roots_environment()
  stray = checkout.path / "ipu_tensorflow_addons/stray_test.py"
  stray.touch()
  checkout.write(
    {
      "scratch/lost.py": "",
      "scratch/new/BUILD": 'sh_test(name = "new")',
      "scratch/deep/down/test_x.py": "",
    }
  )
  log = checkout.run("bazel test $ALL --test_tag_filters=layout", status=3)
  stray.unlink()
  assert "addons/stray_test.py has no target" in log
  assert "scratch/lost.py has no target" in log
  assert re.findall(r"^(\S+) is left out of all_tests", log, re.M) == [
    "ipu_tensorflow_addons/stray_test.py",
    "scratch/deep/down/test_x.py",
    "scratch/new/BUILD",
  ]


LOAD = """
load("//tools/rules:defs.bzl", "ipu_package", "ipu_py_library", "ipu_py_test")
"""
VERDICTS = {
  "scratch/BUILD": LOAD
  + """
ipu_py_test(name = "host_test")
ipu_py_test(name = "hardware_test", srcs = ["host_test.py"], ipus = 2)
ipu_py_test(name = "stuck_test", timeout = "short")
ipu_py_library(name = "test_helpers")
ipu_py_library(name = "test_x")
ipu_package(subpackages = ["below"])
""",
  "scratch/host_test.py": "def test_a(): pass",
  "scratch/stuck_test.py": "import time\ndef test_a(): time.sleep(999)",
  "scratch/test_helpers.py": "ONE = 1",
  "scratch/test_x.py": "def test_a(): assert False",
  "scratch/below/BUILD": LOAD
  + """
ipu_py_test(name = "unlisted_test")
ipu_py_test(
  name = "listed_test",
  srcs = ["unlisted_test.py"],
  data = ["//scratch:pytest_files"],
)
ipu_package()
""",
  "scratch/below/unlisted_test.py": "def test_a(): pass",
}
BROKEN_FIXTURE = """
import pytest

@pytest.fixture(autouse=True)
def broken(request):
  raise ValueError(f"It applies to {request.path.name}.")
"""


def verdicts(log):
  pattern = r"^//\S*:(\S+) +(?:\(cached\) )?([A-Z]+)\b"
  return dict(re.findall(pattern, log, re.M))


def test_a_verdict_is_no_better_than_pytests(checkout):
  checkout.use_the_roots_environment()
  checkout.write(VERDICTS)
  log = checkout.run(
    "bazel test //scratch:all_tests --test_timeout=15,300,900,3600", status=3
  )
  assert verdicts(log) == {
    "host_test": "PASSED",
    "listed_test": "PASSED",
    "unlisted_test": "PASSED",
    "hardware_test.needs_ipus": "SKIPPED",
    "stuck_test": "TIMEOUT",
    "test_helpers.cases": "PASSED",
    "test_x.cases": "FAILED",
  }
  assert 'stuck_test.py", line 2 in test_a' in log
  cases = checkout.path / "bazel-testlogs/scratch/stuck_test/test.xml"
  assert 'name="test_a"><error' in cases.read_text()

  # Bazel has just cached three passes, which a new file must overturn.
  checkout.write({"scratch/conftest.py": BROKEN_FIXTURE})
  log = checkout.run(
    "bazel test scratch:host_test scratch:hardware_test scratch/below:all "
    "--test_timeout=15,300,900,3600",
    status=3,
  )
  assert verdicts(log) == {
    "host_test": "FAILED",
    "listed_test": "FAILED",
    "unlisted_test": "FAILED",
    "hardware_test.needs_ipus": "SKIPPED",
  }
  assert "It applies to host_test.py" in log
  assert "It applies to unlisted_test.py" in log  # Through listed_test.
  assert 'add "//scratch:pytest_files"' in log


def test_the_model_commands(checkout):
  checkout.use_the_roots_environment()
  # .ci/run has run them all, so one quick target stands for the rest.
  log = checkout.run("""
    KEPT=//ipu_tensorflow_addons/sdk:sdk_test
    OTHERS=$(bazel query "tests($ALL) - $KEPT" | sed s/^/-/)
    bazel test $ALL "${MODEL[@]}" -- $OTHERS
  """)
  assert results(log) == {"sdk_test"}
  log = checkout.run("bazel test $ALL --test_tag_filters=needs_ipus || true")
  assert re.search(r"replicas_16_ipus_test.needs_ipus +SKIPPED", log)

  if checkout.bazel_version == "9.0.0":  # It is slow, and one case follows.
    log = checkout.run('bazel test "${MODEL[@]}" $ONE')
    assert results(log) == {"effective_transformer_test"}

  case = "IPUEffectiveTransformerLayerTest.testMismatchedSequenceLen"
  logs = "bazel-testlogs/ipu_tensorflow_addons/keras/layers"
  log = checkout.run(f"""
    bazel test "${{MODEL[@]}}" $ONE --test_arg {case}
    cat {logs}/effective_transformer_test/test.{{log,xml}}
  """)
  assert re.search("^stack: stock TensorFlow.*\ndevice: ", log, re.M)
  assert re.findall(r'<testcase [^>]* name="(\w+)"', log) == [
    case.split(".")[1]
  ]


def test_the_hardware_commands_fail_without_hardware(checkout):
  checkout.use_the_roots_environment()
  log = checkout.run(
    'bazel test $ALL --test_tag_filters=hw_poplar_test "${HARDWARE[@]}"',
    status=3,
  )
  assert results(log) == {
    f"{subject}_{n}_ipus_test"
    for subject in ("layers", "pipeline", "replicas")
    for n in (1, 2, 4, 8, 16)
  } - {"pipeline_1_ipus_test"}
  assert "this TensorFlow has no Poplar SDK" in log
  everything = results(log)
  # What passes for all sizes at once in .ci/run is here chosen by size.
  for n in (1, 2, 4, 8, 16) if checkout.bazel_version == "9.0.0" else [4]:
    log = checkout.run(
      'bazel test "${HARDWARE[@]}" '
      f"--test_tag_filters=hw_poplar_test_{n}_ipus "
      f'--test_env="TF_IPU_COUNT=16" --jobs {16 // n} $ALL',
      status=3,
    )
    assert results(log) == {t for t in everything if f"_{n}_ipus" in t}


SCRATCH_BUILD = """
load("//tools/rules:defs.bzl", "ipu_py_library", "ipu_py_test")
ipu_py_library(name = "library")
ipu_py_test(name = "user_test", deps = [":library"], shard_count = 3)
ipu_py_test(name = "sdk_test", ipus = 4)
ipu_py_test(
  name = "model_test",
  srcs = ["user_test.py"],
  deps = ["//conformance:fixtures"],
)
"""
SDK_TEST = f"""
import os
import tensorflow

def test_environment():
  assert os.environ["TF_IPU_COUNT"] == "16"
  assert os.environ["AWKWARD"] == {AWKWARD!r}
  assert os.environ["IPUOF_CONFIG_PATH"] == "/the/job's"
  assert os.environ["OPAL_PREFIX"] == "the user's"
"""


@pytest.fixture(scope="module")
def sdk(tmp_path_factory):
  return mock_sdk.build(tmp_path_factory.mktemp("sdk") / "it's an [sdk]")


@pytest.fixture(scope="module")
def environments(tmp_path_factory):
  """The checkouts share it, so that only the first one installs."""
  path = tmp_path_factory.mktemp("shared") / "a clone/.venv-builds"
  path.mkdir(parents=True)
  return path


def test_a_mock_sdk_and_what_reruns(checkout, sdk, environments):
  (checkout.path / environments.name).symlink_to(environments)
  library = sdk.poplar / "lib/libpopops.so"
  library.unlink(missing_ok=True)
  checkout.write(
    {
      ".bazelrc.user": 'build --test_env="OPAL_PREFIX=the user\'s"\n',
      "scratch/BUILD": SCRATCH_BUILD,
      "scratch/library.py": "ONE = 1",
      "scratch/user_test.py": "from scratch.library import ONE\n"
      "def test_one(): assert ONE == 1\ndef test_two(): assert ONE + 1 == 2",
      "scratch/sdk_test.py": SDK_TEST,
    }
  )

  def configure():
    checkout.run(
      'bash ./configure "$TF_WHEEL" "$KERAS_WHEEL" --env "AWKWARD=$AWKWARD_"',
      TF_POPLAR_BASE=sdk.poplar,
      TF_WHEEL=sdk.amd_wheel,
      KERAS_WHEEL=sdk.keras_wheel,
      PYTHON_BIN_PATH=sys.executable,
      AWKWARD_=AWKWARD,
      IPUOF_CONFIG_PATH=AWKWARD,
    )

  def rerun():
    log = checkout.run(
      "bazel test //scratch:all --test_tag_filters=",
      IPUOF_CONFIG_PATH="/the/job's",
    )
    assert verdicts(log)["model_test"] == "SKIPPED"
    return results(log)

  configure()
  assert rerun() == {"user_test", "sdk_test"}
  configure()
  assert rerun() == {"sdk_test"}  # A hardware result is never reused.
  checkout.write({"scratch/library.py": "ONE = 2 - 1"})
  assert rerun() == {"user_test", "sdk_test"}
  library.touch()
  os.utime(library, (0, 0))
  configure()
  assert rerun() == {"user_test", "sdk_test"}

  log = checkout.run(
    "bazel run //tools/sweep -- //scratch:all",
    IPUOF_CONFIG_PATH="/the/job's",
    PYTHONPATH="/absent",  # An empty one would put the checkout on the path.
  )
  assert re.search(r"passed +//scratch:sdk_test in .* s on IPUs 0-3", log)

  log = checkout.run(
    "bazel test //scratch:user_test --test_filter=test_tow", status=3
  )
  assert "nearest names are:\n  test_two" in log


def test_it_installs_from_a_git_url(tmp_path):
  checkout = Checkout(tmp_path, "9.0.0")
  log = checkout.run(
    """
    git init -q . && git add . && git -c user.name=CI -c user.email=ci commit -qm.
    cd .. && cp "a clone/examples/digits.py" . && mv "a clone" repository
    "$PYTHON" -m pip install -q --target site "git+file://$PWD/repository"
    rm -rf repository
    PYTHONPATH=site "$PYTHON" digits.py --epochs 1
    """,  # noqa: E501
    PYTHON=sys.executable,
  )
  assert "Held-out accuracy" in log
  assert list(tmp_path.glob("site/**/*_test.py")) == []


def test_plain_pytest_finds_the_same_files():
  listing = subprocess.check_output(
    [sys.executable, "-m", "pytest", "--collect-only", "-qq"],
    cwd=ROOT,
    text=True,
  )
  query = """
    let host = tests(//...) - attr(tags, 'hw_poplar_test|layout', //...) in
    labels(test_files, $host) + labels(srcs, labels(include, $host))
  """
  labels = subprocess.check_output(
    ["tools/bazel", "query", query], cwd=ROOT, text=True
  )
  files = {label[2:].replace(":", "/").lstrip("/") for label in labels.split()}
  has_no_cases = {"ipu_tensorflow_addons/ipu_model/ipu/test_utils.py"}
  found = set(re.findall(r"^(\S+\.py): \d+$", listing, re.M))
  assert found == files - has_no_cases
