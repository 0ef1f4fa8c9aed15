"""The native kernels' own tests, under AddressSanitizer."""

import os
import shutil
import subprocess
import sys

from checkout import ROOT

NATIVE = "ipu_tensorflow_addons/backends/native"
TESTS = f"{NATIVE}/kernels_test.py"
# With EMULATE_AVX512, any CPU runs the code that has vectors of that width.
FLAGS = (
  "-O1 -fsanitize=address,undefined -fno-sanitize-recover=all -DEMULATE_AVX512"
)


def runtime(name):
  command = ["c++", f"-print-file-name={name}"]
  return subprocess.check_output(command, text=True).strip()


def test_no_kernel_reads_or_writes_out_of_bounds(tmp_path):
  for name in ("ipu_tensorflow_addons", "conformance"):
    shutil.copytree(ROOT / name, tmp_path / name)
  for name in ("conftest.py", "pyproject.toml"):
    shutil.copy(ROOT / name, tmp_path)
  subprocess.run(
    ["bash", tmp_path / NATIVE / "cc/build.sh"],
    env={**os.environ, "CXXFLAGS": FLAGS},
    check=True,
  )
  assert b"__asan_report" in (tmp_path / NATIVE / "kernels.so").read_bytes()
  result = subprocess.run(
    [sys.executable, "-m", "pytest", "-qs", TESTS, "-k", "not fork"],
    cwd=tmp_path,
    env={
      **os.environ,
      "LD_PRELOAD": f"{runtime('libasan.so')} {runtime('libstdc++.so')}",
      # TensorFlow's own allocations are not ours to judge.
      "ASAN_OPTIONS": "detect_leaks=0:alloc_dealloc_mismatch=0:"
      "new_delete_type_mismatch=0",
      # Each tensor then comes from malloc, so the sanitizer sees its ends.
      "TF_ENABLE_ONEDNN_OPTS": "0",
    },
    capture_output=True,
    text=True,
  )
  assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-6000:]
  assert "kernels: native (avx512)" in result.stdout
  assert "skipped" not in result.stdout
