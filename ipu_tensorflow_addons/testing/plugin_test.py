"""Runs pytest with the wheel's plugin, on cases that import no TensorFlow."""

import itertools
from xml.etree import ElementTree

import pytest

from ipu_tensorflow_addons.pod import locks
from ipu_tensorflow_addons.sdk import hardware
from ipu_tensorflow_addons.testing import marks
from ipu_tensorflow_addons.testing.sample_project import ROOT, Project
from tools.configure import mock_sdk


@pytest.fixture
def project(tmp_path):
  return Project(tmp_path)


def fake_sdk(project):
  for name, source in mock_sdk.IPU_MODULES.items():
    project.write(f"libraries/tensorflow/python/ipu/{name}", source)
  poplar = mock_sdk.build(project.path / "libraries").poplar
  project.variables["PATH"] = f"{poplar}/bin:/usr/bin:/bin"


def test_it_does_nothing_until_it_is_asked(project):
  source = """
def test_a():
  assert {"jinja2", "tensorflow"}.isdisjoint(sys.modules)
  import tensorflow
  assert "ipu_tensorflow_addons.ipu_model" not in sys.modules
  assert [n for n in os.environ if "IPU" in n] == ["IPU_ADDONS_POD"]
"""
  log = project.run(source, TF_POPLAR_FLAGS="--no_such_flag")
  assert "IPU" not in log and "device" not in log
  assert not (project.path / "pod").exists()


HOST_AND_HARDWARE = """
def test_host(): pass

@pytest.mark.ipus(2)
def test_pair(): pass
"""


def test_a_case_that_cannot_have_its_ipus_fails(project):
  source = HOST_AND_HARDWARE
  source += "@pytest.mark.xfail\n@pytest.mark.ipus(2)\ndef test_xfail(): pass"
  log = project.run(source, "--junitxml=junit.xml", status=1)
  assert "2 failed, 1 passed" in log and "Pass --simulate-ipus" in log
  assert (
    len(list(ElementTree.parse(project.path / "junit.xml").iter("failure")))
    == 2
  )


def test_a_case_that_fits_no_group_fails(project):
  source = """
@pytest.mark.parametrize("_", [
  pytest.param(n, marks=pytest.mark.ipus(n)) for n in (0, 3, 4, 8)
])
def test(_): pass
"""
  project.run(source, "--simulate-ipus 4 --ipu-report=out", status=1)
  results = project.results()
  assert "takes a whole number" in results["test[0]"]["reason"]
  assert "have the sizes [1, 2, 4]" in results["test[3]"]["reason"]
  assert results["test[4]"]["ipu_ids"] == [0, 1, 2, 3]
  assert "found 4 simulated" in results["test[8]"]["reason"]


@pytest.mark.parametrize(
  "arguments",
  [
    "--ipu-model",
    "-k host",
    pytest.param("-k host -n 2", marks=marks.exhaustive),
  ],
)
def test_what_is_left_out_on_purpose_counts_as_not_run(project, arguments):
  log = project.run(HOST_AND_HARDWARE, f"{arguments} --ipu-report=out")
  assert "Tests that need IPUs: 0 passed, 0 flaky, 0 failed, 1 not run" in log
  assert project.statuses() == {"test_pair": "not run"}


MIX = """
@pytest.mark.parametrize(("ipus", "_"), [
  pytest.param(n, i, marks=pytest.mark.ipus(n))
  for i, n in enumerate([1, 2, 1, 4, 2, 1, 1, 2])
])
def test_holds(ipus, _):
  ids = [int(ipu) for ipu in os.environ["IPU_ADDONS_IPU_IDS"].split(",")]
  assert len(ids) == ipus
  device = {1: 0, 2: 4, 4: 6}[ipus] + ids[0] // ipus
  assert os.environ["IPU_ADDONS_DEVICE_ID"] == str(device)
  for ipu in ids:
    os.mkdir(f"using-{ipu}")  # It fails if another case has this IPU.
  time.sleep(0.3)
  for ipu in ids:
    os.rmdir(f"using-{ipu}")

def test_host():
  assert "IPU_ADDONS_IPU_IDS" not in os.environ
"""


def test_workers_share_a_pod_and_a_crash_frees_its_ipus(project):
  crash = "@pytest.mark.ipus(4)\ndef test_crash(): os._exit(0)\n"
  project.run(crash + MIX, "--simulate-ipus 4 -n 3 --ipu-report=out", status=1)
  results = project.results()
  assert "crashed while running" in results.pop("test_crash")["reason"]
  assert [result["status"] for result in results.values()] == 8 * ["passed"]
  assert any(
    a["start"] < b["end"] and b["start"] < a["end"]
    for a, b in itertools.combinations(results.values(), 2)
  )
  assert project.report()["simulated"]
  assert "test_holds[4-3]" in (project.path / "out/index.html").read_text()


def test_it_keeps_off_the_ipus_of_a_sweep(project):
  devices = hardware.aligned_devices(4)
  with locks.reserve(1, devices, preferred=1, pod=project.path / "pod"):
    project.run(HOST_AND_HARDWARE, "--simulate-ipus 4 --ipu-report=out")
  assert project.results()["test_pair"]["ipu_ids"] == [2, 3]


def test_within_a_swept_target_it_shares_out_that_targets_ipus(project):
  devices = hardware.aligned_devices(8)
  with locks.reserve(4, devices, preferred=13, pod=project.path / "pod"):
    project.run(
      HOST_AND_HARDWARE,
      "--ipu-report=out",
      IPU_ADDONS_IPU_IDS="4,5,6,7",
      IPU_ADDONS_SIMULATED_IPUS="8",
    )
  assert project.results()["test_pair"]["ipu_ids"] == [4, 5]


def test_a_second_run_is_compared_with_the_first(project):
  project.run(HOST_AND_HARDWARE, "--simulate-ipus 4")
  broken = HOST_AND_HARDWARE.replace("pair(): pass", "pair(): assert False")
  project.run(broken, "--simulate-ipus 4 --exclude-ipus 1 --ipu-report=out", 1)
  assert project.report()["changes"]["newly_failing"] == [
    "test_a.py::test_pair"
  ]
  assert project.results()["test_pair"]["ipu_ids"] == [2, 3]


OUTCOMES = """
pytestmark = pytest.mark.ipus(1)

@pytest.fixture
def bad_teardown():
  yield
  raise ValueError("It <b>broke</b>.")

def test_passes(): pass
def test_fails(): assert 1 == 2
def test_teardown(bad_teardown): pass
def test_skips(): pytest.skip("Not today.")
def test_too_few(): pytest.skip("Requested 16 IPUs, but only 4 are available.")
@pytest.mark.xfail
def test_xfail(): assert False
"""


def test_the_report_has_each_outcome(project):
  project.run(OUTCOMES, "--simulate-ipus 4 --ipu-report=out", status=1)
  assert project.statuses() == {
    "test_passes": "passed",
    "test_fails": "failed",
    "test_teardown": "failed",
    "test_skips": "not run",
    "test_too_few": "failed",
    "test_xfail": "not run",
  }
  assert project.results()["test_skips"]["reason"] == "Not today."
  assert "It &lt;b&gt;broke" in (project.path / "out/index.html").read_text()


@pytest.mark.parametrize(
  ("source", "status", "words"),
  [
    ("def test_bad(): assert False", 1, "such as test_a.py::test_bad"),
    ("def test_dies(): os._exit(0)", 0, "has not finished"),
  ],
)
def test_the_report_of_a_bad_run_is_red(project, source, status, words):
  arguments = "--simulate-ipus 2 --ipu-report=out"
  project.run(f"{HOST_AND_HARDWARE}\n{source}", arguments, status)
  assert words in project.report()["problem"]
  assert "<failure" in (project.path / "out/junit.xml").read_text()


OUTLIVES = """
from subprocess import PIPE, Popen
children = []
CHILD = '''
from types import SimpleNamespace as Options
from tensorflow.python.ipu import config
while input():
  config.configure_ipu_system(Options(
    device_connection=Options(type=Options(name="ALWAYS")),
    select_ipus=[], auto_select_ipus=1,
  ))
  print("Configured.", flush=True)
print(config.current)
'''

@pytest.mark.ipus(1)
def test_starts():
  for _ in range(2):
    command = [sys.executable, "-c", CHILD]
    children.append(Popen(command, stdin=PIPE, stdout=PIPE, stderr=PIPE))
  os.write(children[1].stdin.fileno(), b"now\\n")
  assert children[1].stdout.readline() == b"Configured.\\n"

def test_later():
  assert b"process has ended" in children[0].communicate(b"now\\n")[1]
  assert children[1].communicate(b"\\n")[0] == b"None\\n"
"""


@marks.exhaustive
def test_a_child_cannot_have_the_ipus_of_a_case_that_has_ended(project):
  fake_sdk(project)
  project.run(OUTLIVES)


ON_AN_SDK = """
from types import SimpleNamespace as Options
from tensorflow.python.ipu import config, test_utils

def configure(**selection):
  connection = Options(type=Options(name="ALWAYS"))
  defaults = {"select_ipus": [], "auto_select_ipus": []}
  config.configure_ipu_system(
    Options(device_connection=connection, **{**defaults, **selection})
  )
  return config.current.select_ipus

@test_utils.test_uses_ipus(4)
def test_decorated():
  assert configure(auto_select_ipus=4) == [25]

@pytest.mark.ipus(2)
def test_fresh():
  assert config.current is None

@pytest.mark.ipus(1)
def test_overreaches():
  with pytest.raises(Exception, match="configures 2 IPUs"):
    configure(auto_select_ipus=2)
  with pytest.raises(Exception, match="another test may hold"):
    configure(select_ipus=0)

def test_unmarked():
  assert configure(auto_select_ipus=8) == [29]
  assert configure(select_ipus=[1]) == [1]
  assert os.environ["IPU_ADDONS_IPU_IDS"] == "1"

class TestConfiguredOnce:
  @classmethod
  def setup_class(cls):
    configure(auto_select_ipus=2)

  @pytest.mark.ipus(2)
  @pytest.mark.parametrize("_", range(2))
  def test(self, _):
    assert config.current.select_ipus == [17]

def test_after_the_class():
  assert config.current is None
"""


def test_on_a_mock_sdk_no_option_is_needed(project):
  fake_sdk(project)
  devices = hardware.aligned_devices(16)
  with locks.reserve(1, devices, preferred=0, pod=project.path / "pod"):
    log = project.run(ON_AN_SDK)
  assert "5 passed, 0 flaky, 0 failed, 0 not run. Device: 16 IPUs" in log


@pytest.mark.parametrize(
  ("arguments", "words"),
  [
    ("--simulate-ipus 0", "expected a number of IPUs"),
    ("--simulate-ipus 2 --ipu-model", "Choose one"),
    ("--ipu-report=test_a.py", "Choose another --ipu-report"),
  ],
)
def test_bad_usage_gets_one_message(project, arguments, words):
  log = project.run("", arguments, status=4)
  assert words in log and "Traceback" not in log


ON_THE_MODEL = """
import tensorflow as tf
from tensorflow.python import ipu
from tensorflow.python.ipu import test_utils
from ipu_tensorflow_addons.testing import device

class Test(tf.test.TestCase):
  def setUp(self):
    with self.assertRaisesRegex(RuntimeError, "No IPU devices configured"):
      ipu.config.get_ipu_config()

  @test_utils.test_uses_ipus(num_ipus=2)
  def test_decorated(self):
    config = ipu.config.IPUConfig()
    config.auto_select_ipus = 2
    config.configure_ipu_system()

  @test_utils.test_may_use_ipus_or_model(num_ipus=1)
  def test_either(self):
    self.assertEqual(device.run(tf.square, 3.0), 9)
    self.assertIsInstance(device.strategy(), ipu.ipu_strategy.IPUStrategy)

  test_either_again = test_either
"""


@marks.exhaustive
@marks.needs_built_in_model
@pytest.mark.parametrize(
  ("option", "counts"),
  [
    ("--ipu-model", "2 passed, 0 flaky, 0 failed, 1 not run"),
    ("--simulate-ipus 4", "3 passed, 0 flaky, 0 failed, 0 not run"),
  ],
)
def test_on_the_built_in_model(project, option, counts):
  devices = hardware.aligned_devices(4)
  with locks.reserve(1, devices, preferred=0, pod=project.path / "pod"):
    log = project.run(ON_THE_MODEL, f"{option} -s", PYTHONPATH=str(ROOT))
  assert counts in log
  assert ("Attached to simulated IPUs [2, 3]" in log) == ("simul" in option)
