import json
import os
from xml.etree import ElementTree

import pytest

from ipu_tensorflow_addons.cli import main
from ipu_tensorflow_addons.testing import marks

# With version 1 of each format, which every later release must read.
PROFILE = {
  "version": 1,
  "source": "measured",
  "ipu": "mk2",
  "batchSize": 8,
  "layerName": ["a", "b", "c", "$<d>^$"],
  "layerType": ["t"] * 4,
  "layerInfo": [
    {
      "cycle": {"forward": cycles, "backward": 0},
      "memory": {
        "shared": {},
        "exclusive": {"parameter": 2**20},
        "inputs": 100,
        "outputs": 100,
        "curActivation": 0,
        "maxTemporary": 0,
        "curCarryOver": 0,
      },
    }
    for cycles in (1000, 1000, 1000, 4000)
  ],
}
LINK = {"recvGBps": 1, "recvIdleCycle": 0, "sendGBps": 1, "sendIdleCycle": 0}
CLUSTER = {"version": 1, "clock": 2**30, "memory": 8, "connection": [LINK] * 2}


@pytest.fixture
def plan(tmp_path, monkeypatch, capsys):
  (tmp_path / "my profile.JSON").write_text(json.dumps(PROFILE))
  (tmp_path / "pod.json").write_text(json.dumps(CLUSTER))
  monkeypatch.chdir(tmp_path)
  monkeypatch.setenv("MPLCONFIGDIR", str(tmp_path))

  def run(flags, model="my profile.JSON", status=0):
    """Runs the command in this process. Returns its output, or its error."""
    found = 0
    try:
      main.main(["plan", model, *flags.split()])
    except SystemExit as end:
      found = end.code
    output, errors = capsys.readouterr()
    if isinstance(found, str):  # Python would print it, and exit with 1.
      found, errors = 1, f"{errors}{found}\n"
    assert found == status, errors
    assert "Traceback" not in errors
    return errors if status else output

  return run


def test_the_table(plan):
  text = plan("--cluster pod.json --memory-proportion .5")
  assert text.splitlines() == [
    "my profile.JSON on 2 IPUs, in batches of 8",
    "Estimated from a profile whose layers were measured.",
    "",
    "IPU  Layers  Compute  Transfer  MiB  Full  From, to",
    "  0       3    3,000       300  3.0   75%  a, c",
    "  1       1    4,000       300  1.0   25%  $<d>^$",
    "",
    "Compute and transfer are in cycles. A stage may use 4.0 of 8.0 MiB.",
    "Bottleneck: IPU 1's compute plus IPU 0's transfer, 4,300 cycles a batch.",
    "Gain over an even split, of 5,300 cycles: 1.23 times the throughput.",
    "Partition: [0, 3, 4]",
  ]


def test_json_and_a_picture(plan, tmp_path):
  report = json.loads(plan("--ipus 2 --json --picture stages.SVG"))
  assert (report["partition"], report["even"]["partition"]) == (
    [0, 3, 4],
    [0, 2, 4],
  )
  assert (report["source"], report["profileSource"]) == (
    "estimated",
    "measured",
  )
  assert report["cluster"]["clock"] == 1.325e9
  assert report["memoryLimit"] == int(0.85 * 1472 * 638_976)
  picture = (tmp_path / "stages.SVG").read_text()
  assert ElementTree.fromstring(picture).tag.endswith("svg")
  assert "Estimated from a profile" in picture


@pytest.mark.parametrize(
  "flags, status, words",
  [
    ("", 2, "with --ipus"),
    ("--ipus 0", 2, "a number of IPUs"),
    ("--ipus 257", 2, "at most 256 IPUs"),
    ("--ipus 2 --ipu mk1", 2, "invalid choice"),
    ("--ipus 2 --memory-proportion 85", 2, "at most 1"),
    ("--ipus 2 --picture a.txt", 2, "ends in .png"),
    ("--ipus 2 --save-profile a.txt", 2, "ends in .json"),
    ("--ipus 5", 1, "at most 4. The fewest IPUs that would do is 1."),
    ("--ipus 2 --batch-size 4", 1, "made for --batch-size 8"),
    ("--ipus 2 --ipu BOW", 1, "made for --ipu mk2"),
    ("--ipus 2 --picture absent/a.png", 1, "no directory at absent"),
    ("--ipus 3 --cluster pod.json", 1, "`cluster.connection` has 2 IPUs"),
    ("--cluster absent.json", 1, "no file at absent.json"),
    ("--cluster pod.json --save-profile pod.json", 1, "pod.json is in use"),
  ],
)
def test_refusals(plan, flags, status, words):
  assert words in plan(flags, status=status).splitlines()[-1]


def test_a_pipe_is_neither_read_nor_replaced(plan, tmp_path):
  os.mkfifo(tmp_path / "pipe.json")
  assert "a pipe" in plan("--ipus 2", "pipe.json", 1)
  assert "a pipe" in plan("--cluster pipe.json", status=1)
  assert "in use" in plan("--ipus 2 --save-profile pipe.json", status=1)


def test_a_malformed_file_has_its_field_named(plan):
  assert plan("--ipus 2", "pod.json", 1) == (
    "ipu-addons: error: In pod.json, `profile.layerName` is missing. Add it.\n"
  )


@marks.exhaustive
def test_a_saved_model_and_then_its_profile(plan, tmp_path):
  from tensorflow import keras

  dense = [keras.layers.Dense(width) for width in (8, 8, 8, 4096)]
  keras.Sequential([keras.Input((None, 8)), *dense]).save(tmp_path / "m.h5")
  flags = "--batch-size 64 --input-shape 9,8 --save-profile m.json"
  first = plan(f"--ipus 2 --ipu c600 {flags}", "m.h5")
  assert "nothing ran on an IPU" in first and "Partition: [0, 3, 4]" in first
  assert plan("--ipus 2", "m.json") == first.replace("m.h5", "m.json")
