import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ipu_tensorflow_addons.sdk import flags
from ipu_tensorflow_addons.testing import properties


def changed(text):
  return {k: v for k, v in flags.parse(text).items() if v != flags.DEFAULTS[k]}


@pytest.mark.parametrize(
  ("text", "expected"),
  [
    (" \t", {}),
    (
      "--use_ipu_model\r\n\t--ipu_model_tiles=8",
      {"use_ipu_model": True, "ipu_model_tiles": 8},
    ),
    ("--allow_nans --allow_nans=false --help=true", {"help": True}),
    ("--help stop --allow_nans --unknown", {"help": True}),
    (r"--executable_cache_path='a \b'", {"executable_cache_path": r"a \b"}),
    ("--on_demand_device_poll_time=5", {"on_demand_device_poll_time": 100}),
  ],
)
def test_parses(text, expected):
  assert changed(text) == expected


@properties.quick
@given(st.text(min_size=1))
def test_double_quotes_carry_any_text(value):
  escaped = value.replace("\\", "\\\\").replace('"', '\\"')
  text = f'--tensor_map_file_path="{escaped}" --help'
  assert changed(text) == {"tensor_map_file_path": value, "help": True}


@pytest.mark.parametrize(
  "bad", ["--use_ipu_model=1", "--use_ipu_models", "--ipu_model_tiles=8x"]
)
def test_a_bad_value_warns_and_hides_unknown_flags(bad):
  with pytest.warns(UserWarning, match="Couldn't interpret value"):
    assert changed(f"{bad} --unknown") == {}


@pytest.mark.parametrize(
  ("text", "words"),
  [
    ("-use_ipu_model", "Unknown flag"),
    ("--nouse_ipu_model", "Unknown flag"),
    ("--use-ipu-model", "Unknown flag"),
    ("--ipu_model_tiles 8", "Unknown flag"),
    ("--save_vertex_graph", "Unknown flag"),
    ("--synthetic_data_categories=infeed,x", "category 'x'"),
    ("--synthetic_data_initializer=1", "needs --use_synthetic_data"),
    ("use_ipu_model", "names a file"),
  ],
)
def test_fatal_flags(text, words):
  with pytest.raises(flags.FlagsError, match=words):
    flags.parse(text)


def test_a_file_of_flags(tmp_path):
  path = tmp_path / "my flags"
  path.write_bytes(b"\xef\xbb\xbf--help\r\n\r\n--ipu_model_tiles=4\r\n")
  assert changed(str(path)) == {"help": True, "ipu_model_tiles": 4}


def test_a_pipe_is_refused_and_not_waited_for(tmp_path):
  os.mkfifo(tmp_path / "flags")
  with pytest.raises(flags.FlagsError, match="Give a regular file"):
    flags.parse(str(tmp_path / "flags"))


@pytest.mark.parametrize(
  ("text", "words"),
  [
    ("--use_ipu_modle", "Unknown flag"),
    ("--use_ipu_models", "Write --use_ipu_model."),
    ("--use_ipu_model=1", "Write --use_ipu_model."),
    ("--ipu_model_tiles=8x --use_ipu_modle", "--ipu_model_tiles=INTEGER"),
    ("--allow_nans use_ipu_model", "ignored from 'use_ipu_model' on"),
    ("--allow_nans \N{EN DASH}use_ipu_model", "would be ignored"),
    ("--use_ipu_model=false", "leave it out"),
    ("model.flags", "not in a file"),
  ],
)
def test_check_refuses_what_would_have_no_effect(
  text, words, monkeypatch, tmp_path
):
  (tmp_path / "model.flags").write_text("--use_ipu_model")
  monkeypatch.chdir(tmp_path)
  monkeypatch.setenv("TF_POPLAR_FLAGS", text)
  with pytest.raises(flags.FlagsError, match=words):
    flags.check()


@pytest.mark.parametrize("text", ["", " --use_ipu_model=true\r\n--help \n"])
def test_check_accepts_good_flags(text, monkeypatch):
  monkeypatch.setenv("TF_POPLAR_FLAGS", text)
  assert flags.check() is None


def test_another_environment_is_read_in_place_of_ours(monkeypatch):
  monkeypatch.setenv("TF_POPLAR_FLAGS", "--unknown")
  theirs = {"TF_POPLAR_FLAGS": "--use_ipu_model"}
  flags.check(theirs)
  assert flags.use_ipu_model(theirs)
  assert flags.from_environment(theirs)["use_ipu_model"]
