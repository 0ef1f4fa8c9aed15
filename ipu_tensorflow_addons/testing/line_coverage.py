"""Measures which lines a test runs, for `bazel coverage`, with coverage.py."""

from __future__ import annotations

import contextlib
import os
import re
import sys
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Iterator, Mapping

if TYPE_CHECKING:
  import coverage


@contextlib.contextmanager
def measuring() -> Iterator[None]:
  """Leaves an LCOV file of the block's lines for Bazel, if it wants one."""
  names = _instrumented_files()
  if not names:
    yield
    return
  import coverage  # It is slow to import.

  # AutoGraph runs a translation of each function, from a temporary file.
  translations = os.path.join(os.path.realpath(tempfile.gettempdir()), "*.py")
  patterns = [re.sub(r"[][*]", "?", path) for path in names]
  measure = coverage.Coverage(
    data_file=None, config_file=False, include=[*patterns, translations]
  )
  measure.set_option("run:disable_warnings", ["no-data-collected"])
  measure.start()
  try:
    yield
  finally:
    measure.stop()
  if "tensorflow" in sys.modules:
    _credit_translated_lines(measure.get_data())
  _write_lcov(measure, names)


def _instrumented_files() -> dict[str, str]:
  """Returns Bazel's name for each file that it wants measured, by real path."""
  if "COVERAGE_MANIFEST" not in os.environ:
    return {}
  manifest = os.fsdecode(Path(os.environ["COVERAGE_MANIFEST"]).read_bytes())
  names = {}
  for name in manifest.splitlines():
    runfile = re.sub(r"^external/", "../", name)
    if name.endswith(".py") and os.path.exists(runfile):
      names[os.path.realpath(runfile)] = name
  return names


def _credit_translated_lines(data: coverage.CoverageData) -> None:
  """Counts a line as run if what AutoGraph made of it has been traced."""
  from ipu_tensorflow_addons.compat import tf_internals

  cache = tf_internals.autograph_api._TRANSPILER._cache._cache
  for translations in list(cache.values()):
    for translation in translations.values():
      for generated, origin in translation.source_map.items():
        traced = data.lines(os.path.realpath(generated.filename)) or []
        if generated.lineno in traced:
          source = os.path.realpath(origin.loc.filename)
          data.add_lines({source: [origin.loc.lineno]})


def _write_lcov(measure: coverage.Coverage, names: Mapping[str, str]) -> None:
  """Writes the report, with Bazel's names for the files."""
  report = Path(os.environ["COVERAGE_DIR"], "python.dat")
  measure.lcov_report(list(names), str(report), ignore_errors=True)
  report.write_text(
    re.sub(
      r"(?m)^SF:(.*)",
      lambda source: f"SF:{names[os.path.realpath(source[1])]}",
      report.read_text(encoding="utf-8"),
    ),
    encoding="utf-8",
  )
