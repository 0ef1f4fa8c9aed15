import copy
import functools
import json
import operator
import os
import re

import numpy as np
import pytest

from ipu_tensorflow_addons.planning import checks, ipus

LAYER = {
  "cycle": {"forward": 5, "backward": 0},
  "memory": {
    "shared": {"code": 1},
    "exclusive": {"parameter": 2},
    "inputs": 3,
    "outputs": 4,
    "curActivation": 0,
    "maxTemporary": 6,
    "curCarryOver": 7,
  },
}
GOOD = {
  "profile": {
    "version": 1,
    "source": "measured",
    "ipu": "mk2",
    "batchSize": 2,
    "notes": ["A note."],
    "layerName": ["a", "é"],
    "layerType": ["t", "t"],
    "layerInfo": [LAYER, copy.deepcopy(LAYER)],
    "tiedLayers": [[0, 1]],
    "maskedLayers": [[0, 1]],
  },
  "cluster": ipus.cluster("bow", 2),
}


def paths(value, path=()):
  yield path
  if isinstance(value, (dict, list)):
    for key in value if isinstance(value, dict) else range(len(value)):
      yield from paths(value[key], (*path, key))


def spoiled(path, value):
  everything = copy.deepcopy(GOOD)
  functools.reduce(operator.getitem, path[:-1], everything)[path[-1]] = value
  return everything[path[0]]


@pytest.mark.parametrize("bad", [None, -1, float("nan"), 10**400, True, "\n"])
def test_each_bad_field_is_named(bad):
  for path in list(paths(GOOD))[1:]:
    if bad == "\n" and path[1:] in [("layerType", 0), ("layerType", 1)]:
      continue  # Any text is a type.
    steps = (f"[{k}]" if isinstance(k, int) else f".{k}" for k in path)
    name = re.escape("".join(steps)[1:])
    with pytest.raises(checks.FormatError, match=f"^`{name}` must be"):
      getattr(checks, path[0])(spoiled(path, bad))


@pytest.mark.parametrize(
  "path, value, words",
  [
    (("profile", "layerInfo"), [LAYER], "layerInfo` must have 2 items"),
    (("profile", "layerName"), ["a"] * 5001, "from 1 to 5000 items"),
    (("profile", "version"), 2, "Upgrade"),
    (("profile", "tiedLayers", 0, 1), 2, r"tiedLayers\[0\]\[1\]"),
    (("profile", "maskedLayers", 0, 1), 2, r"maskedLayers\[0\]\[1\]"),
    (("profile", "layerInfo", 0, "cycle"), {}, "cycle.forward` is missing"),
    (("profile", "layerInfo", 0, "cycle"), {"Forward": 1}, "Rename 'Forward'"),
    (("profile", "layerInfo", 0, "cycle", "forward"), 0.5, "a whole number"),
    (("cluster", "connection", 1, "sendGBps"), 0, "above 0"),
    (("cluster", "connection"), [], "from 1 to 256 items"),
  ],
)
def test_refusals(path, value, words):
  with pytest.raises(checks.FormatError, match=words):
    getattr(checks, path[0])(spoiled(path, value))


@pytest.mark.parametrize("five", [5.0, np.int32(5), np.float32(5)])
def test_any_kind_of_whole_number_becomes_an_int(five):
  path = ("profile", "layerInfo", 0, "cycle", "forward")
  checked = checks.profile(spoiled(path, five))
  assert json.dumps(checked) == json.dumps(GOOD["profile"])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_as_windows_saves_it(tmp_path, encoding):
  text = json.dumps(GOOD["profile"], indent=1, ensure_ascii=False)
  path = tmp_path / "it's a profile.json"
  path.write_bytes(f"\n{text}\n\n".replace("\n", "\r\n").encode(encoding))
  assert checks.read(path, checks.profile) == GOOD["profile"]


@pytest.mark.parametrize(
  "content, words",
  [
    (b"", "is not JSON"),
    (b'{"clock": 1,\n}', r"is not JSON \(.*line \d"),
    (b'"\xe9"', "save it as UTF-8"),
    (b"[" * 10**5, "is not JSON"),
    (b"[" * 200 + b"]" * 200, "nested more than 100 deep"),
    (b"[]," * 2_000_001, "over the limit, 4,000,000 values"),
    (b'{"clock": 1, "clock": 2}', "'clock' twice"),
    (b"{}", "`cluster.clock` is missing"),
  ],
  ids=lambda value: str(value)[:20],
)
def test_a_bad_file_is_named(tmp_path, content, words):
  (tmp_path / "pod.json").write_bytes(content)
  with pytest.raises(checks.FormatError, match=f"pod.json.*{words}"):
    checks.read(tmp_path / "pod.json", checks.cluster)


def test_a_pipe_or_a_device_is_not_opened(tmp_path):
  os.mkfifo(tmp_path / "pipe.json")
  (tmp_path / "device.json").symlink_to(os.devnull)
  for path in tmp_path.iterdir():
    with pytest.raises(checks.FormatError, match="a pipe or a device"):
      checks.read(path, checks.profile)


def test_a_file_over_the_limit(tmp_path):
  with open(tmp_path / "large.json", "wb") as file:
    file.truncate(checks.MAX_FILE_BYTES + 1)
  with pytest.raises(checks.FormatError, match="over the limit, 64 MiB"):
    checks.read(tmp_path / "large.json", checks.profile)


@pytest.mark.parametrize(
  "cuts", [[0, 0, 3], [1, 2, 3], [0, 1, 2], [0, 4, 3], [0, 3, 4], [0, 3], None]
)
def test_a_malformed_partition(cuts):
  with pytest.raises(checks.FormatError, match="`partition` must"):
    checks.partition(cuts, layers=3, stages=2)
