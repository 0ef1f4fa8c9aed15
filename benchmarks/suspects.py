"""Counts the false alarms and the misses of the rule for suspect IPUs."""

from __future__ import annotations

import argparse
import random
from typing import NamedTuple

from benchmarks import mixes
from ipu_tensorflow_addons.pod import results
from ipu_tensorflow_addons.pod.simulated_sweeps import Sweep

_FLAKE_RATE = 0.3


class Scenario(NamedTuple):
  """The shares of flaky and broken tests, and how often each bad IPU fails."""

  name: str
  flaky: float = 0.1
  broken: float = 0.05
  faults: tuple[float, ...] = ()


_SCENARIOS = (
  Scenario("No bad IPU"),
  Scenario("No bad IPU, every test flaky", flaky=1, broken=0),
  Scenario("No bad IPU, half the tests broken", broken=0.5),
  Scenario("No bad IPU, every test broken", broken=1),
  Scenario("One IPU always fails", faults=(1,)),
  Scenario("Two IPUs always fail", faults=(1, 1)),
  Scenario("One fails half its runs", faults=(0.5,)),
  Scenario("One fails a fifth", faults=(0.2,)),
)


def _play(
  scenario: Scenario, pod: int, count: int, seed: int
) -> tuple[bool, bool, int, float]:
  """Returns a sweep's false alarm, miss, good tests failed, and extra share."""
  dice = random.Random(f"{seed} {scenario.name}")
  shares = [scenario.broken, scenario.flaky * (1 - scenario.broken)]
  rates = dice.choices([1, _FLAKE_RATE, 0], [*shares, 1 - sum(shares)], k=count)
  tests = [
    test._replace(failure_rate=rate)
    for test, rate in zip(mixes.mix(seed, count, 6, pod), rates)
  ]
  faults = dict(zip(dice.sample(range(pod), 2), scenario.faults))
  sweep = Sweep(tests, pod, faults, reruns=2 * (seed % 2), seed=seed)
  named = set(sweep.inquiry.suspect_ipus)
  blamed = sum(
    not test.failure_rate and result.status == results.FAILED
    for test, result in zip(tests, sweep.results)
  )
  extra = sum(a.is_extra for r in sweep.results for a in r.attempts) / count
  return bool(named - set(faults)), bool(set(faults) - named), blamed, extra


def main() -> None:
  parser = argparse.ArgumentParser(description=__doc__)
  parser.add_argument("--seeds", type=int, default=200)
  seeds = range(parser.parse_args().seeds)
  print(
    "| Pod | IPUs | Tests | False alarms | Misses | Good tests failed | "
    "Extra runs |\n" + 7 * "|---" + "|"
  )
  for scenario in _SCENARIOS:
    for pod, count in [(4, 16), (16, 60)]:
      sweeps = [_play(scenario, pod, count, seed) for seed in seeds]
      alarms, misses, blamed, extra = (
        sum(column) / len(seeds) for column in zip(*sweeps)
      )
      missed = f"{misses:.1%}" if scenario.faults else ""
      print(
        f"| {scenario.name} | {pod} | {count} | {alarms:.1%} | {missed} | "
        f"{blamed:.2f} | {extra:.0%} |",
        flush=True,
      )


if __name__ == "__main__":
  main()
