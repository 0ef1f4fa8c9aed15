"""A test runner that names the workspace's tests that no suite reaches.

Usage: left_out TEST_FILE IPUS [FOLDER...]

It fails if there are any, except in the FOLDERs, which are left out on purpose.
"""

from __future__ import annotations

import os
import sys
from pathlib import Path


def main() -> None:
  excused = set(map(Path, sys.argv[3:]))
  listing = os.fsdecode(Path("tools/rules/test_files.txt").read_bytes())
  # The files that the suites do reach are this test's `data`.
  left_out = [
    f"{path} is left out of all_tests."
    for path in map(Path, listing.splitlines())
    if not path.exists() and excused.isdisjoint(path.parents)
  ]
  if left_out:
    print(*left_out, sep="\n", flush=True)
    sys.exit(
      "Give each test an ipu_py_test, end its BUILD file with ipu_package(), "
      "and add its package to the `subpackages` of the one above. To leave a "
      "folder out, add it to the `args` of left_out_test in the top BUILD file."
    )


if __name__ == "__main__":
  main()
