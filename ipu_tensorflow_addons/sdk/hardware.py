"""Counts the IPUs. TensorFlow cannot: it reports two when there are none."""

from __future__ import annotations

import os
import shutil
import subprocess


def count_ipus() -> int:
  """Returns TF_IPU_COUNT if it is set, or else what `gc-info` finds."""
  claimed = os.environ.get("TF_IPU_COUNT", "").strip()
  if claimed:
    if not claimed.isdecimal():
      raise ValueError(f"TF_IPU_COUNT must be a whole number, not {claimed!r}.")
    return int(claimed)
  if not shutil.which("gc-info"):
    return 0
  answer = subprocess.run(
    ["gc-info", "--ipu-count"], capture_output=True, text=True, check=False
  ).stdout.strip()
  return int(answer) if answer.isdecimal() else 0
