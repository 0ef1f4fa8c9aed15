import contextlib
import io
import json
import os
import pickle
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

from ipu_tensorflow_addons.cli import main
from ipu_tensorflow_addons.testing import marks

NAMES = [f"Test_{a}_{b}" for a in range(2, 7) for b in range(2, 7)]

# A TensorFlow that goes wrong for some ranks, as other runtimes have.
FAULTY = """
import os, tensorflow as tf
stock = tf.tensordot

def tensordot(a, b, axes):
  @tf.custom_gradient
  def spoil(x):
    return x, lambda dy: os.abort() if len(b.shape) == 2 else 1.01 * dy
  return stock(spoil(a) if len(b.shape) < 4 else a, b, axes)

tf.tensordot = tensordot
"""


def goldens(*arguments, status=0):
  """Runs the command in this process, and returns all that it prints."""
  output, found = io.StringIO(), 0
  with contextlib.redirect_stdout(output), contextlib.redirect_stderr(output):
    try:
      main.main(["goldens", *map(str, arguments)])
    except SystemExit as end:
      found = end.code
    if isinstance(found, str):  # Python would print it, and exit with 1.
      print(found)
      found = 1
  assert found == status, output.getvalue()
  assert "Traceback" not in output.getvalue()
  return output.getvalue()


def verdicts(output):
  rows = (line.split() for line in output.splitlines())
  return {
    row[0]: (row[2], row[4]) for row in rows if row[1:2] == ["calculation"]
  }


def write_with_numpy(directory, ranks=(2, 3, 4), dtype="float32", scale=1):
  generator = np.random.default_rng(0)
  for rank in ranks:
    a = scale * generator.normal(size=(3, 2))
    b = scale * generator.normal(size=(*[2] * (rank - 2), 3, 4))
    arrays = {
      "a": a,
      "b": b,
      "c": np.tensordot(a, b, [[-2], [-2]]),
      "dcda": np.moveaxis(b, -2, 0).reshape(3, -1).sum(1)[:, None] + 0 * a,
      "dcdb": a.sum(1)[:, None] + 0 * b,
    }
    (directory / f"Test_2_{rank}").mkdir(parents=True)
    for name, array in arrays.items():
      array = np.asarray(array, dtype, order="F")
      np.save(directory / f"Test_2_{rank}/{name}.npy", array)
  return directory


@pytest.fixture
def theirs(tmp_path):
  return write_with_numpy(tmp_path / "their 'set'")


@pytest.fixture
def other(theirs, tmp_path):
  return shutil.copytree(theirs, tmp_path / "other")


@marks.exhaustive
def test_the_default_seed_gives_the_set_that_people_have(tmp_path):
  output = goldens("generate", tmp_path / "new/set")
  assert "stack: " in output and "Wrote 25 folders" in output
  made = tmp_path / "new/set"
  assert sorted(os.listdir(made)) == [*NAMES, "manifest.json"]
  first = np.array([[-1.0034018], [-1.5826055]], np.float32)
  for name in NAMES[:5]:
    np.testing.assert_array_equal(np.load(made / name / "a.npy"), first)
  assert np.load(made / "Test_6_6/a.npy").shape == (3, 3, 2, 1, 4, 3)
  assert np.load(made / "Test_6_6/b.npy").shape == (4, 2, 4, 2, 4, 3)

  assert "is in use" in goldens("generate", made, status=1)
  shutil.rmtree(made / "Test_3_4")
  output = goldens("check", made, "--against", made, status=1)
  assert "Test_3_4/a.npy is missing" in output
  assert output.endswith("24 passed, 1 failed\n")


def test_json(theirs, other):
  np.save(other / "Test_2_3/dcda.npy", np.ones((3, 2), "float32"))
  output = goldens("check", theirs, "--against", other, "--json", status=1)
  report = json.loads(output)
  assert (report["version"], report["ok"]) == (1, False)
  assert {
    name: (folder["calculation"], folder["gradient"], len(folder["reasons"]))
    for name, folder in report["folders"].items()
  } == {
    "Test_2_2": ("passed", "passed", 0),
    "Test_2_3": ("passed", "failed", 1),
    "Test_2_4": ("passed", "passed", 0),
  }


@marks.exhaustive
def test_a_set_with_no_manifest_as_others_save_it(theirs):
  write_with_numpy(theirs, [5], ">f4")
  (theirs / "Test_2_2/a.npy").rename(theirs / "Test_2_2/A.NPY")
  (theirs / "Test_2_3").rename(theirs / "test_2_3")
  (theirs / "__MACOSX").mkdir()
  (theirs / "README.txt").touch()
  output = goldens("check", theirs)
  assert list(verdicts(output).values()) == [("passed", "passed")] * 4
  assert "a=[3,2] b=[2,3,4] c=[2,2,4]" in output


@marks.exhaustive
def test_a_crash_of_the_process_does_not_stop_the_rest(
  theirs, tmp_path, monkeypatch
):
  hook = f"import sys\nif sys.argv[0] == '-c': exec({FAULTY!r}, {{}})"
  (tmp_path / "sitecustomize.py").write_text(hook)
  monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(tmp_path), *sys.path]))
  output = goldens("check", theirs, status=1)
  assert verdicts(output) == {
    "Test_2_2": ("passed", "crashed"),
    "Test_2_3": ("passed", "failed"),
    "Test_2_4": ("passed", "passed"),
  }
  assert "signal 6" in output and "dcda differs in 6 of 6 elements" in output


@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_against_another_implementation(tmp_path, scale):
  ours = write_with_numpy(tmp_path / "ours", range(2, 7), scale=scale)
  other = write_with_numpy(tmp_path / "other", range(2, 7), "f8", scale)
  for name, spoil in {
    "Test_2_2/c": lambda x: x * 1.001,
    "Test_2_3/dcdb": lambda x: x * np.nan,
    "Test_2_4/dcda": np.transpose,
    "Test_2_5/b": np.negative,
  }.items():
    np.save(other / f"{name}.npy", spoil(np.load(other / f"{name}.npy")))
  (other / "Test_2_6/a.npy").unlink()  # Only the results are needed.
  output = goldens("check", ours, "--against", other, status=1)
  assert list(verdicts(output).values()) == [
    ("failed", "passed"),
    ("passed", "failed"),
    ("passed", "failed"),
    ("failed", "failed"),
    ("passed", "passed"),
  ]
  assert "has shape (2, 3)" in output and "b.npy is not the input" in output


class Trap:
  def __reduce__(self):
    return print, ("unpickled",)


def claim_a_huge_shape(path):
  header = {"descr": "<f4", "fortran_order": False, "shape": (10**6, 10**6)}
  with open(path, "wb") as file:
    np.lib.format.write_array_header_1_0(file, header)


def claim_a_huge_header(path):
  path.write_bytes(b"\x93NUMPY\x02\x00\xff\xff\xff\xff")


def claim_an_unknown_version(path):
  with open(path, "wb") as file:
    np.lib.format.write_array(file, np.ones(1), (2, 0))
  path.write_bytes(path.read_bytes().replace(b"NUMPY\x02", b"NUMPY\x09"))


def make_a_pipe(path):
  path.unlink(missing_ok=True)
  os.mkfifo(path)


@pytest.mark.parametrize(
  ("spoil", "words"),
  [
    (Path.unlink, "is missing"),
    (lambda path: path.write_bytes(b""), "is truncated"),
    (lambda path: path.write_bytes(path.read_bytes()[:40]), "is truncated"),
    (lambda path: path.write_bytes(path.read_bytes()[:-1]), "is truncated"),
    (lambda path: path.write_bytes(pickle.dumps(Trap())), "is a pickle"),
    (lambda path: np.save(path, np.array([Trap()])), "holds pickled"),
    (lambda path: np.save(path, np.array(["1"])), "holds <U1"),
    (lambda path: path.write_text("1.0,2.0\n"), "is not in NumPy's"),
    (claim_a_huge_shape, "is too large"),
    (claim_a_huge_header, "has a header of over 10,000 bytes"),
    (claim_an_unknown_version, "is truncated, or has a damaged header"),
    (make_a_pipe, "is a directory, a pipe or a device"),
  ],
)
def test_a_bad_array_is_named(theirs, other, spoil, words):
  spoil(other / "Test_2_3/dcda.npy")
  for first, second in ((theirs, other), (other, theirs)):
    output = goldens("check", first, "--against", second, status=1)
    assert f"{other}/Test_2_3/dcda.npy {words}" in output
    assert "unpickled" not in output and "2 passed, 1 failed" in output


def manifest(**changes):
  content = {"version": 1, "op": "tensordot", "folders": {"Test_2_2": {}}}
  return json.dumps({**content, **changes}, indent=1)


@pytest.mark.parametrize(
  ("text", "words"),
  [
    ("\ufeff" + manifest().replace("\n", "\r\n"), "1 passed"),
    (manifest()[:-5], "is not a manifest"),
    (manifest(version=2), "Upgrade"),
    (manifest(op="fft"), "'fft'"),
    (manifest(folders={}), "must name folders"),
    (manifest(folders={"../other": {}}), "must name folders"),
    (manifest(folders={"a\0": {}}), "must name folders"),
    (manifest(folders={"Test_2_2": {"beam_width": 10**9}}), "up to 10,000"),
    pytest.param(manifest() + " " * 2**20, "the limit, 1 MiB", id="large"),
    pytest.param("[" * 100_000, "is not a manifest", id="deep"),
  ],
)
def test_manifests(theirs, other, text, words):
  (theirs / "manifest.json").write_bytes(text.encode())
  status = int("passed" not in words)
  assert words in goldens("check", theirs, "--against", other, status=status)


def test_a_misspelt_flag_does_not_choose_the_host(theirs, monkeypatch):
  monkeypatch.setenv("TF_POPLAR_FLAGS", "--use_ipu_modle")
  assert "--use_ipu_modle" in goldens("check", theirs, status=1)


def test_a_manifest_that_is_a_pipe(theirs):
  make_a_pipe(theirs / "manifest.json")
  assert "a pipe or a device" in goldens("check", theirs, status=1)


def test_bad_directories_and_options(theirs, tmp_path):
  empty = tmp_path / "empty"
  empty.mkdir()
  for arguments, status, words in [
    (["check", empty], 1, f"{empty} is empty"),
    (["check", theirs, "--against", empty], 1, f"{empty} is empty"),
    (["check", empty / "absent"], 1, "no directory at"),
    (["check", tmp_path], 1, "no folder named like Test_2_2"),
    (["generate", theirs / "Test_2_2/a.npy"], 1, "new or empty directory"),
    (["generate", empty, "--op", "fft"], 2, "group_norm"),
    (["generate", empty, "--seed", "x"], 2, "expected 0 to"),
    ([], 2, "ACTION"),
  ]:
    assert words in goldens(*arguments, status=status)
