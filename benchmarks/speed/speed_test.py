"""The benchmark's arithmetic and refusals. Nothing here depends on a time."""

import pytest

from benchmarks.speed import race, report, workloads
from ipu_tensorflow_addons._support.command import UserError

LIMITS = {"flops_per_second": 1e11, "bytes_per_second": 1e10}


def entry(name, **seconds):
  figures = {
    contender: {
      "seconds": times,
      "first_call": 1,
      "peak_mib": 100 + 25 * index,
    }
    for index, (contender, times) in enumerate(seconds.items())
  }
  row = workloads.Row("main", name, workloads.KERNELS[name])
  return report.entry(row, figures, LIMITS)


def test_ratios_are_of_the_same_round_and_of_the_better_keras():
  row = entry("GRU", ours=[1, 2, 4], keras_xla=[3, 2, 8], keras=[4, 4, 4])
  assert row["best_keras"] == "keras_xla"
  assert row["speedups"] == {"keras": [1.5, 2, 2.5], "pytorch": None}
  assert row["memory_ratio"] == 0.8
  # Six products of 3200 by 128 by 384.
  assert row["limit"] == {
    "by": "FLOP/s",
    "seconds": 6 * 2 * 3200 * 128 * 384 / 1e11,
  }


def test_the_table_and_the_plot_show_rows_that_lose():
  rows = [
    entry("GRU", ours=[1], keras=[8], keras_xla=[9], pytorch=[3], plain=[2]),
    entry("LAMB step", ours=[2], keras=[9], keras_xla=[1], plain=[4]),
  ]
  table = report.table(rows).replace("|", " ")
  lines = [" ".join(line.split()) for line in table.splitlines()]
  assert lines[3].startswith("LAMB step 2000.0 0.50 (0.50-0.50) X 1.0 / 1.0")
  assert lines[4] == "Geometric mean 2.00 3.00"
  assert lines[5] == "The same, for the pure wheel 1.00 1.50"
  assert report.plot(rows, "a CPU").startswith(b"\x89PNG")


@pytest.mark.parametrize("wrong", [[1.0, 2.1], [1.0, float("nan")]])
def test_results_that_differ_are_not_timed(wrong):
  ours = [[3.0, 5.0], [1.0, 2.0]]
  race.check_agreement("peer", [[3.0, 5.0001]], ours)
  with pytest.raises(UserError, match="Result 1 of peer differs"):
    race.check_agreement("peer", [ours[0], wrong], ours)


def test_a_contender_that_stops_is_named():
  with pytest.raises(UserError, match="pytorch stopped"):
    race.run(workloads.ROWS[0], {"pytorch": "false"}, rounds=1)


@pytest.mark.parametrize("fill", [0.43, 1])
def test_the_encoder_has_the_fill_that_it_claims(fill):
  mask = workloads.Encoder(fill).arrays()["mask"]
  assert mask.mean() == pytest.approx(fill, abs=0.002)
  assert mask.all(1).any()
