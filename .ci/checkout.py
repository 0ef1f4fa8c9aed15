"""A copy of this checkout, for tests to type commands into."""

import os
import re
import shutil
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[1]
PRELUDE = r"""
bazel() { tools/bazel --output_base="$OUTPUT_BASE" "$@"; }
WHEEL=//ipu_tensorflow_addons/tools/pip_package:build_pip_package
ALL=//ipu_tensorflow_addons:all_tests
EXHAUSTIVE=//ipu_tensorflow_addons:exhaustive_tests
ONE=//ipu_tensorflow_addons/keras/layers:effective_transformer_test
COMMON=(--test_env=TF_POPLAR_VLOG_LEVEL=1 --test_size_filters=small,medium,large
  --test_output=errors)
THREADS="--max_infeed_threads=8 --max_compilation_threads=1"
MODEL=("${COMMON[@]}" --test_timeout="240,360,900,3600"
  --test_env=TF_POPLAR_FLAGS="$THREADS --use_ipu_model --ipu_model_tiles=8")
HARDWARE=("${COMMON[@]}" --test_timeout="1200,1200,1200,1200"
  --test_env=TF_POPLAR_FLAGS="$THREADS")
"""
# The same Bazel and server as PRELUDE's, without tools/bazel.
PLAIN_BAZEL = r"""
source tools/toolbox/cache.sh
prefix=$cache/bazel-$IPU_ADDONS_BAZEL_VERSION
plain=("$prefix/bin/bazel")
if [[ -e $prefix/bin/bazel-real ]]; then
  base=$(echo "$prefix"/share/bazel/install/*/)
  plain=("$prefix/bin/bazel-real" --install_base="${base%/}")
fi
JAVA_HOME=$prefix/lib/jvm "${plain[@]}" --output_base="$OUTPUT_BASE" """


class Checkout:
  def __init__(self, directory, bazel_version):
    self.bazel_version = bazel_version
    # Bazel 4 refuses a checkout whose path has a space.
    self.path = directory / ("clone" if bazel_version < "5" else "a clone")
    files = subprocess.check_output(
      ["git", "ls-files", "--cached", "--others", "--exclude-standard"],
      cwd=ROOT,
      text=True,
    )
    self.files = [file for file in files.splitlines() if (ROOT / file).exists()]
    for file in self.files:
      (self.path / file).parent.mkdir(parents=True, exist_ok=True)
      shutil.copy(ROOT / file, self.path / file)
    with open(self.path / ".bazelrc", "a") as options:
      # These servers do not live long enough to repay Java's second compiler.
      print("startup --host_jvm_args=-XX:TieredStopAtLevel=1", file=options)
    self._variables = {
      **os.environ,
      "IPU_ADDONS_BAZEL_VERSION": bazel_version,
      "OUTPUT_BASE": str(directory / "output_base"),
    }

  def run(self, command, status=0, **variables):
    result = subprocess.run(
      ["bash", "-ec", PRELUDE + command],
      cwd=self.path,
      env={**self._variables, **{k: str(v) for k, v in variables.items()}},
      stdout=subprocess.PIPE,
      stderr=subprocess.STDOUT,
      text=True,
      errors="replace",
    )
    assert result.returncode == status, result.stdout
    assert not re.search(r"Download(ing)? from|Fetching http", result.stdout)
    return result.stdout

  def use_the_roots_environment(self):
    shutil.copy(ROOT / ".bazelrc.user", self.path)

  def borrow_the_roots_packages(self):
    """Spares configure an installation, but leaves the path this checkout's."""
    environment = self.path / ".venv-builds/env-borrowed"
    environment.mkdir(parents=True)
    for part in (ROOT / "venv").resolve().iterdir():
      (environment / part.name).symlink_to(part)

  def write(self, files):
    for name, content in files.items():
      (self.path / name).parent.mkdir(parents=True, exist_ok=True)
      (self.path / name).write_text(content)
