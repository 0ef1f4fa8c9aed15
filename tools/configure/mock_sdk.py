"""Builds, for tests, a directory with the layout and habits of a Poplar SDK.

Its TensorFlow computes nothing. Like the real one, it needs Poplar's Python
path, and aborts if it finds another Poplar than the one it was built for.
"""

from __future__ import annotations

import dataclasses
import shlex
import sys
import zipfile
from pathlib import Path
from typing import Mapping, Sequence

THIS_PYTHON = "cp{0}{1}-cp{0}{1}".format(*sys.version_info)

_ENABLE = """\
if [ -n "$POPLAR_SDK_ENABLED" ]; then
  echo "ERROR: A Poplar SDK has already been enabled."
else
  root={root}
  export PATH="$root/bin:$PATH" CPATH="$root/include:$CPATH"
  export LD_LIBRARY_PATH="$root/lib:$LD_LIBRARY_PATH"
  export PYTHONPATH="$root/python:$root/lib/python:$PYTHONPATH"
  export OPAL_PREFIX="$root" POPLAR_SDK_ENABLED="$root"
fi
"""

_TENSORFLOW = """\
import os, sys
import libpvti
__version__ = "2.6.3"
library = os.environ["LD_LIBRARY_PATH"].split(":")[0] + "/libpoplar.so"
found = open(library).read()
if found != "{package_hash}":
  print("F poplar_platform.cc] Poplar package mismatch: built against",
        "{package_hash}, but the current one is", found,
        file=sys.stderr, flush=True)
  os.abort()
"""

# What the test runner uses of tensorflow.python.ipu.
IPU_MODULES = {
  "__init__.py": "",
  "config.py": "current = None\n"
  "def configure_ipu_system(config): globals().update(current=config)\n"
  "def reset_ipu_configuration(): globals().update(current=None)",
  "test_utils.py": "def test_uses_ipus(num_ipus): return lambda test: test",
  "utils.py": "",
}

_GC_INFO = """\
#!/bin/sh
[ "$1" = --ipu-count ] && echo 16 && exit
for id in $(seq 0 15); do echo "-+- Id: [$id], target: [Fabric]"; done
for size in 2 4 8 16; do
  for first in $(seq 0 $size 15); do
    echo "-+- Id: [$((id += 1))], target: [Multi IPU]"
    seq -f ' |--- Id: [%g]' $first $((first + size - 1))
  done
done
"""


@dataclasses.dataclass(frozen=True)
class MockSdk:
  """The paths of a mock SDK's directories and of its TensorFlow 2 wheels."""

  root: Path
  poplar: Path
  amd_wheel: Path
  intel_wheel: Path
  keras_wheel: Path


def wheel(
  path: Path, files: Mapping[str, str], metadata: Sequence[str] = ()
) -> Path:
  """Writes a wheel, whose metadata has the plain version from its name.

  Args:
    path: Where to write it.
    files: The text of each of its files, by name.
    metadata: More lines for its METADATA.
  """
  name, version, *tag = path.stem.split("-")
  version = version.partition("+")[0]
  info = f"{name}-{version}.dist-info"
  headers = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
  contents = {
    **files,
    f"{info}/METADATA": "\n".join([*headers, *metadata, ""]),
    f"{info}/WHEEL": f"Wheel-Version: 1.0\nTag: {'-'.join(tag)}\n",
    f"{info}/RECORD": "",
  }
  contents[f"{info}/RECORD"] = "".join(f"{file},,\n" for file in contents)
  path.parent.mkdir(parents=True, exist_ok=True)
  with zipfile.ZipFile(path, "w") as archive:
    for file, content in contents.items():
      archive.writestr(file, content)
  return path


def _write_executable(path: Path, content: str) -> None:
  path.parent.mkdir(parents=True, exist_ok=True)
  path.write_text(content)
  path.chmod(0o755)


def build(
  parent: Path,
  version: str = "3.3.0",
  package_hash: str = "b67b751185",
  python: str = THIS_PYTHON,
) -> MockSdk:
  """Writes a mock SDK.

  Args:
    parent: The directory to put it in.
    version: The version that its names and its `popc` give.
    package_hash: Identifies its Poplar, which its TensorFlow insists on.
    python: The Python and ABI tags of its TensorFlow wheels.
  """
  root = parent / f"poplar_sdk-ubuntu_20_04-{version}+1403-208993bbb7"
  poplar = root / f"poplar-ubuntu_20_04-{version}+7857-{package_hash}"
  _write_executable(
    poplar / "enable.sh", _ENABLE.format(root=shlex.quote(str(poplar)))
  )
  _write_executable(
    poplar / "bin/popc",
    f"#!/bin/sh\necho 'POPLAR version {version} (de1f8de2a7)'\n"
    "echo 'clang version 16.0.0 (2fce0648f3)'\n",
  )
  _write_executable(poplar / "bin/gc-info", _GC_INFO)
  _write_executable(poplar / "lib/libpoplar.so", package_hash)
  _write_executable(poplar / "lib/python/libpvti.py", "")
  _write_executable(root / f"popart-ubuntu_20_04-{version}+7857/enable.sh", "")

  def tensorflow(upstream: str, cpu: str) -> Path:
    build = f"{upstream}+gc{version}+251580+08d96978c7f+{cpu}"
    return wheel(
      root / f"tensorflow-{build}-{python}-linux_x86_64.whl",
      {
        "tensorflow/__init__.py": _TENSORFLOW.format(package_hash=package_hash),
        **{f"tensorflow/python/ipu/{k}": v for k, v in IPU_MODULES.items()},
      },
    )

  tensorflow("1.15.5", "amd_znver1")  # A real SDK has TensorFlow 1 as well.
  return MockSdk(
    root,
    poplar,
    tensorflow("2.6.3", "amd_znver1"),
    tensorflow("2.6.3", "intel_skylake512"),
    wheel(
      root / f"keras-2.6.0+gc{version}+251582+a3785372-py2.py3-none-any.whl",
      {"keras/__init__.py": "", "keras/ipu/__init__.py": ""},
    ),
  )
