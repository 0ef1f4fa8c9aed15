"""What configure chooses, and what it refuses before it installs anything."""

import dataclasses
import os
import re
import sys
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from ipu_tensorflow_addons._support.command import UserError
from tools.configure import interpreter, matching, mock_sdk, recipe
from tools.toolbox import project

PYTHON = interpreter.describe(sys.executable)


@pytest.fixture(autouse=True)
def plain_shell(monkeypatch):
  monkeypatch.setenv("PATH", "/usr/bin:/bin")
  for name in ("TF_POPLAR_BASE", "TF_POPLAR_SANDBOX"):
    monkeypatch.delenv(name, raising=False)


@pytest.fixture
def sdk(tmp_path, monkeypatch):
  sdk = mock_sdk.build(tmp_path / "it's an [sdk]")
  monkeypatch.setenv("TF_POPLAR_BASE", str(sdk.poplar))
  return sdk


def plan(*wheels, stack=None, python=PYTHON):
  return recipe.choose_recipe(list(map(str, wheels)), stack, python)


def python(version):
  return dataclasses.replace(PYTHON, version=Version(version))


def stock(directory, name, *metadata):
  return mock_sdk.wheel(directory / f"{name}-py3-none-any.whl", {}, metadata)


def assert_refused(words, *wheels, **arguments):
  with pytest.raises(UserError, match=".*".join(map(re.escape, words))):
    plan(*wheels, **arguments)


@pytest.mark.parametrize(
  ("cpu", "build"),
  [
    ({"AuthenticAMD"}, "amd_wheel"),
    ({"AuthenticAMD", "avx512f"}, "amd_wheel"),
    ({"GenuineIntel", "avx512f"}, "intel_wheel"),
    ({"GenuineIntel"}, "amd_wheel"),
  ],
)
def test_an_sdk_alone_gives_the_wheels_for_this_machine(
  sdk, tmp_path, monkeypatch, cpu, build
):
  mock_sdk.build(sdk.root.parent, python="cp36-cp36m")
  monkeypatch.setattr(matching, "cpu_features", lambda: cpu)
  chosen = [wheel.path for wheel in plan().wheels]
  assert chosen == [getattr(sdk, build), sdk.keras_wheel]


def test_the_sdk_may_be_named_by_its_root_or_enabled(sdk, monkeypatch):
  expected = plan().poplar
  assert expected.environment["LD_LIBRARY_PATH"].startswith(f"{sdk.poplar}/lib")
  assert expected.environment["OPAL_PREFIX"] == str(sdk.poplar)

  monkeypatch.setenv("TF_POPLAR_BASE", f"{sdk.root}/")
  assert plan().poplar == expected

  monkeypatch.delenv("TF_POPLAR_BASE")
  for name, value in expected.environment.items():
    monkeypatch.setenv(name, value)
  assert plan().poplar == expected


def test_a_sandbox(sdk, tmp_path, monkeypatch):
  (tmp_path / "build").mkdir()
  (tmp_path / "build/poplar").symlink_to(sdk.poplar)
  (tmp_path / "activate.sh").write_text("export FROM_SANDBOX=yes")
  monkeypatch.setenv("TF_POPLAR_SANDBOX", str(tmp_path / "build"))
  assert_refused(["both set"], sdk.amd_wheel, sdk.keras_wheel)
  monkeypatch.delenv("TF_POPLAR_BASE")
  environment = plan(sdk.amd_wheel, sdk.keras_wheel).poplar.environment
  assert environment["FROM_SANDBOX"] == "yes"


def test_locked_stacks(sdk, monkeypatch):
  named = plan(stack="tf2.6", python=python("3.8.10"))
  assert (named.lock_file.name, named.poplar) == ("tf2.6.txt", None)
  assert_refused(["3.8", "3.11.2"], stack="tf2.6", python=python("3.11.2"))
  monkeypatch.delenv("TF_POPLAR_BASE")
  assert plan(python=python("3.12.1")).lock_file.name == "current.txt"


def test_patterns_must_match_one_file(sdk, monkeypatch):
  monkeypatch.chdir(sdk.root)
  assert plan("tensorflow-2*amd*", "keras*").wheels[0].path == sdk.amd_wheel
  assert_refused(["matches 2 files"], "tensorflow-2*", "keras*")
  assert_refused(["no wheel at torch*"], "torch*", "keras*")


def test_wheels_from_another_sdk(sdk, tmp_path):
  other = mock_sdk.build(tmp_path, "3.1.0")
  assert_refused(
    ["SDK 3.1.0", "Poplar 3.3.0"], other.amd_wheel, sdk.keras_wheel
  )
  assert_refused(
    ["SDK 3.1.0", "Poplar 3.3.0"], sdk.amd_wheel, other.keras_wheel
  )


def test_wheels_may_differ_from_poplar_in_the_last_number(sdk, tmp_path):
  other = mock_sdk.build(tmp_path, "3.3.1")
  assert plan(other.amd_wheel, other.keras_wheel).poplar.version == "3.3.0"


@pytest.mark.parametrize("version", ["2.6.0", "2.10.0", "3.0.9"])
def test_an_old_sdk_is_refused(tmp_path, monkeypatch, version):
  old = mock_sdk.build(tmp_path, version)
  monkeypatch.setenv("TF_POPLAR_BASE", str(old.root))
  assert_refused([version, "SDK 3.1 or later"], old.amd_wheel, old.keras_wheel)
  old.keras_wheel.unlink()
  assert_refused([version, "SDK 3.1 or later"])


def test_wheels_for_another_machine(sdk, monkeypatch):
  wanted = "Python 3.{1}".format(*sys.version_info)
  assert_refused([wanted, "Python 3.99.1"], python=python("3.99.1"))
  monkeypatch.setattr(matching, "cpu_features", set)
  assert_refused(["AVX-512"], sdk.intel_wheel, sdk.keras_wheel)


def test_stock_and_ipu_parts_do_not_mix(sdk, tmp_path, monkeypatch):
  keras = stock(tmp_path, "keras-2.6.0")
  assert_refused(["stock build", "Poplar 3.3.0"], sdk.amd_wheel, keras)
  monkeypatch.delenv("TF_POPLAR_BASE")
  renamed = sdk.amd_wheel.rename(tmp_path / "tensorflow-2.6.3-py3-none-any.whl")
  assert_refused(["built for IPUs", "Set TF_POPLAR_BASE"], renamed, keras)


def test_stock_wheels_must_suit_each_other_and_the_python(tmp_path):
  old = stock(tmp_path, "tensorflow-2.6.5")
  new = stock(tmp_path, "tensorflow_cpu-2.20.0", "Requires-Dist: keras>=3.10")
  keras = stock(tmp_path, "keras-3.11.0", "Requires-Python: >=3.10")
  assert plan(new, keras, python=python("3.10.0")).poplar is None
  assert_refused(
    ["TensorFlow 2.6.5", "Keras 3.11.0"], old, keras, python=python("3.10")
  )
  assert_refused(["2.20.0", "Keras 3.0.0"], new, stock(tmp_path, "keras-3.0.0"))
  assert_refused([">=3.10", "Python 3.9.1"], new, keras, python=python("3.9.1"))
  assert_refused(["first wheel must be TensorFlow's"], keras, new)


def test_damaged_input(sdk, tmp_path, monkeypatch):
  sdk.amd_wheel.write_bytes(sdk.amd_wheel.read_bytes()[:100])
  assert_refused(["is damaged"], sdk.amd_wheel, sdk.keras_wheel)
  assert_refused(
    ["not named like a wheel"], sdk.poplar / "enable.sh", sdk.keras_wheel
  )
  monkeypatch.setenv("TF_POPLAR_BASE", str(tmp_path))
  assert_refused(["bin/popc does not exist", "TF_POPLAR_BASE"])


def test_a_wheel_that_would_never_be_read_to_the_end(tmp_path):
  keras = stock(tmp_path, "keras-2.6.0")
  huge = stock(tmp_path, "tensorflow-2.6.5", "Summary: " + "x" * 10**7)
  assert_refused(["METADATA is over"], huge, keras)
  huge.unlink()
  os.mkfifo(huge)
  assert_refused(["not an ordinary file"], huge, keras)


def test_the_identity_follows_content_and_not_dates(sdk):
  def identity():
    return plan(sdk.amd_wheel, sdk.keras_wheel).identity

  first = identity()
  os.utime(sdk.keras_wheel, (0, 0))
  assert identity() == first
  mock_sdk.wheel(sdk.keras_wheel, {"keras/ipu/__init__.py": "# Rebuilt."})
  second = identity()
  (sdk.poplar / "lib/libpoplar.so").write_text("patched")
  assert len({first, second, identity()}) == 3


@pytest.mark.parametrize("stack", ["current", "tf2.6"])
def test_a_lock_file_meets_the_requirements_that_it_was_made_from(stack):
  def parse(path):
    lines = path.read_text().splitlines()
    return [Requirement(line) for line in lines if not line.startswith("#")]

  stacks = Path(recipe.__file__).with_name("stacks")
  pins = parse(stacks / f"{stack}.txt")
  wanted = [*map(Requirement, project.workspace_requirements())]
  for requirement in wanted + parse(stacks / f"{stack}.in"):
    locked = [
      clause.version
      for pin in pins
      if canonicalize_name(pin.name) == canonicalize_name(requirement.name)
      for clause in pin.specifier
    ]
    assert locked and all(map(requirement.specifier.contains, locked)), (
      f"{stack}.txt does not meet {requirement}. Run tools/update_locks."
    )
