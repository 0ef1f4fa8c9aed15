"""Compares a sweep with the history, for what has changed and what flakes."""

from __future__ import annotations

from typing import Any, Collection, Mapping

from ipu_tensorflow_addons.pod import results
from ipu_tensorflow_addons.pod.history import Earlier, History
from ipu_tensorflow_addons.pod.results import Result

# A test is much slower if it takes both this many times as long, and this many
# seconds more. The second keeps out the noise in short tests.
_SLOWER_FACTOR = 1.5
_SLOWER_SECONDS = 2


def changes(
  selected: Collection[Result], baseline: Mapping[str, Earlier]
) -> dict[str, Any]:
  """Returns report.json's `changes`, but for the commit that they are since."""
  pairs = [
    (now, baseline[now.label])
    for now in selected
    if now.label in baseline and now.status != results.NOT_RUN
  ]
  newly_failing, fixed, slower = [], [], []
  for now, before in pairs:
    fails, failed = (test.status == results.FAILED for test in (now, before))
    if fails and not failed:
      newly_failing.append(now.label)
    elif failed and not fails:
      fixed.append(now.label)
    elif _is_much_slower(now, before):
      slower.append(
        {"label": now.label, "before": before.seconds, "now": now.longest}
      )
  return {
    "compared": len(pairs),
    "newly_failing": newly_failing,
    "fixed": fixed,
    "slower": slower,
  }


def _is_much_slower(now: Result, before: Earlier) -> bool:
  limit = max(_SLOWER_FACTOR * before.seconds, before.seconds + _SLOWER_SECONDS)
  return now.status == before.status == results.PASSED and now.longest > limit


def flakes(selected: Collection[Result], history: History) -> dict[str, Any]:
  """Returns report.json's `flakes`, for this sweep's tests and pods."""
  labels = {result.label for result in selected}
  pods = {attempt.pod for result in selected for attempt in result.attempts}
  return {
    "tests": [
      {"label": label, "flakes": tally.flakes, "sweeps": tally.total}
      for label, tally in sorted(history.flakes_of_tests().items())
      if label in labels and tally.flakes
    ],
    "ipus": [
      {
        "pod": pod,
        "ipu_id": ipu,
        "flakes": tally.flakes,
        "attempts": tally.total,
      }
      for (pod, ipu), tally in sorted(history.flakes_of_ipus().items())
      if pod in pods and tally.flakes
    ],
  }


def summary(found: Mapping[str, Any]) -> str:
  """Counts what `changes` found. It is empty if all is the same."""
  counts = {
    "newly failing": len(found["newly_failing"]),
    "fixed": len(found["fixed"]),
    "much slower": len(found["slower"]),
  }
  return ", ".join(f"{n} {kind}" for kind, n in counts.items() if n)
