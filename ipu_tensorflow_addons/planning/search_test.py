"""Compares the planner with brute force, in plain Python."""

import itertools
import math

import hypothesis
import pytest
from hypothesis import strategies as st

from ipu_tensorflow_addons.planning import checks, costs, misfits, search
from ipu_tensorflow_addons.testing import properties

thorough = hypothesis.settings(properties.quick, max_examples=300)


def layer(forward=0, **memory):
  empty = dict.fromkeys(
    ["inputs", "outputs", "curActivation", "maxTemporary", "curCarryOver"], 0
  )
  return {
    "cycle": {"forward": forward, "backward": 0},
    "memory": {"shared": {}, "exclusive": {}, **empty, **memory},
  }


def line(*links):
  """Each link has bytes per cycle and idle cycles, to receive and to send."""
  keys = ("recvGBps", "recvIdleCycle", "sendGBps", "sendIdleCycle")
  connection = [dict(zip(keys, link)) for link in links]
  return {"clock": 2**30, "memory": 1, "connection": connection}


@st.composite
def problems(draw):
  # Small numbers make ties.
  number = st.integers(0, draw(st.sampled_from([2, 9, 200])))
  sizes = st.dictionaries(st.sampled_from("xy"), st.integers(0, 6))
  few = st.integers(0, 4)
  layers = st.builds(
    layer,
    number,
    shared=sizes,
    exclusive=sizes,
    inputs=number,
    outputs=number,
    curActivation=few,
    maxTemporary=few,
    curCarryOver=few,
  )
  count = draw(st.integers(1, 9))
  indices = st.integers(0, count - 1)
  names = [f"layer{n}" for n in range(count)]
  for index in draw(st.lists(indices, max_size=1)):
    names[index] = names[draw(indices)]
  profile = {
    "layerName": names,
    "layerInfo": [draw(layers) for _ in names],
    "tiedLayers": draw(
      st.lists(st.lists(indices, min_size=1, max_size=2), max_size=1)
    ),
    "maskedLayers": draw(st.lists(st.tuples(indices, indices), max_size=1)),
  }
  rate = st.sampled_from([0.3, 1, 2.5])
  link = st.tuples(rate, few, rate, few)
  cluster = line(*(draw(link) for _ in range(draw(st.integers(1, 4)))))
  return profile, cluster, draw(st.sampled_from([1000, 60, 40, 25]))


def memory(profile, start, end):
  layers = [info["memory"] for info in profile["layerInfo"][start:end]]
  shared = {k: v for m in reversed(layers) for k, v in m["shared"].items()}
  exclusive = sum(sum(m["exclusive"].values()) for m in layers)
  temporary = max(
    m["maxTemporary"]
    + m["curCarryOver"]
    + sum(earlier["curActivation"] for earlier in layers[:n])
    for n, m in enumerate(layers)
  )
  return sum(shared.values()) + exclusive + temporary


def compute(profile, start, end):
  return sum(
    info["cycle"]["forward"] for info in profile["layerInfo"][start:end]
  )


def transfer(profile, cluster, ipu, start, end):
  links, layers = cluster["connection"], profile["layerInfo"]

  def cycles(way, link, size):
    return int(link[f"{way}IdleCycle"] + size / link[f"{way}GBps"])

  def receive(k, a):
    return cycles("recv", links[k], layers[a]["memory"]["inputs"])

  def send(k, b):
    return cycles("send", links[k], layers[b]["memory"]["outputs"])

  return (
    receive(0, 0)
    + send(-1, -1)
    + (receive(ipu, start) if ipu > 0 else 0)
    + (send(ipu, end - 1) if ipu < len(links) - 1 else 0)
  )


def is_stage(profile, start, end, limit):
  names = profile["layerName"]
  ties = profile["tiedLayers"] + profile.get("maskedLayers", [])
  return memory(profile, start, end) <= limit and not any(
    set(names[:cut]) & set(names[cut:])
    or any(min(tie) < cut <= max(tie) for tie in ties)
    for cut in (start, end)
  )


def partitions(profile, ipus, limit, end=None):
  end = end or len(profile["layerName"])
  for inner in itertools.combinations(range(1, end), ipus - 1):
    cuts = [0, *inner, end]
    if all(is_stage(profile, a, b, limit) for a, b in zip(cuts, cuts[1:])):
      yield cuts


def brute_force(profile, cluster, limit):
  def worst(cuts):
    stages = list(enumerate(zip(cuts, cuts[1:])))
    return (
      max(compute(profile, *stage) for _, stage in stages),
      max(transfer(profile, cluster, k, *stage) for k, stage in stages),
    )

  ipus = len(cluster["connection"])
  scores = [worst(cuts) for cuts in partitions(profile, ipus, limit)]
  if not scores:
    return None
  _, cap = min((cycles + sent, sent) for cycles, sent in scores)
  chosen = [len(profile["layerName"])]
  for count in range(ipus, 0, -1):
    prefixes = partitions(profile, count, limit, chosen[0])
    options = [(worst(c)[0], c[-2]) for c in prefixes if worst(c)[1] <= cap]
    chosen.insert(0, min(options)[1])
  return chosen


@thorough
@hypothesis.given(problems())
def test_it_agrees_with_brute_force(problem):
  profile, _, limit = problem
  expected = brute_force(*problem)
  if expected:
    assert search.best_partition(*problem) == expected
    return
  with pytest.raises(misfits.DoesNotFit) as raised:
    search.best_partition(*problem)
  counts = (k for k in range(1, 10) if any(partitions(profile, k, limit)))
  assert raised.value.fewest_ipus == next(counts, None)


def test_a_tie_at_the_very_bound_of_an_interval_is_found():
  pairs = [(3, 3), (4, 4), (3, 1), (4, 2), (3, 1), (2, 4)]
  layers = [layer(cycles, outputs=size) for cycles, size in pairs]
  profile = {"layerName": list("abcdef"), "layerInfo": layers, "tiedLayers": []}
  problem = (profile, line(*[(1, 0, 1, 0)] * 3), 0)
  assert search.best_partition(*problem) == brute_force(*problem)


@pytest.mark.parametrize("seed", range(6))
def test_a_long_model_is_cut_alike_in_any_size_of_piece(seed, monkeypatch):
  def scatter(n):
    return (n * 7919 + seed) ** 2 % 1009

  layers = [
    layer(scatter(n) // 9, inputs=scatter(-n), outputs=scatter(-n - 1))
    for n in range(24)
  ]
  names = list(map(str, range(24)))
  profile = {"layerName": names, "layerInfo": layers, "tiedLayers": []}
  problem = (profile, line(*[(1, 0, 1, 0)] * 3), 0)
  monkeypatch.setattr(search, "_ENDS_AT_ONCE", seed + 1)
  assert search.best_partition(*problem) == brute_force(*problem)


@properties.quick
@hypothesis.given(problems())
def test_the_costs_follow_their_definitions(problem):
  profile, cluster, limit = problem
  cycles = costs.stage_cycles(profile, limit)
  receive, send = costs.transfers(profile, cluster)
  for a, b in itertools.product(range(len(cycles)), repeat=2):
    possible = a <= b and is_stage(profile, a, b + 1, limit)
    assert cycles[a, b] == (compute(profile, a, b + 1) if possible else 10**16)
    if a <= b:
      stage = costs.aggregate(profile["layerInfo"][a : b + 1])
      assert stage["memory"]["totalMemory"] == memory(profile, a, b + 1)
      assert (receive[:, a] + send[:, b]).tolist() == [
        transfer(profile, cluster, k, a, b + 1) for k in range(len(send))
      ]


@properties.quick
@hypothesis.given(problems())
def test_an_even_split_is_a_partition(problem):
  profile, cluster, _ = problem
  ipus = len(cluster["connection"])
  options = list(partitions(profile, ipus, math.inf))
  hypothesis.assume(options)
  assert search.even_partition(profile, ipus) in options


def weighing(names, *mebibytes):
  layers = [layer(exclusive={"parameter": n * 2**20}) for n in mebibytes]
  return {"layerName": list(names), "layerInfo": layers}


@pytest.mark.parametrize(
  "profile, ipus, words",
  [
    (weighing("abc", 1, 9, 1), 3, r"No number .* layer 1 \(b\) needs 9.0 MiB"),
    (weighing("abac", 2, 2, 2, 1), 2, r"layers 0 to 2 \(a to a\) need 6.0 MiB"),
    (
      weighing("abcde", 3, 2, 3, 3, 3),
      2,
      r"layers 2 to 4 \(c to e\) need 9.0 MiB, and the limit is 5.0 MiB\. "
      "The fewest IPUs that would do is 4",
    ),
    (weighing("ab", 1, 1), 4, "2 layer calls make at most 2.* would do is 1"),
  ],
)
def test_a_misfit_names_its_cause(profile, ipus, words):
  with pytest.raises(ValueError, match=words):
    search.best_partition(profile, line(*[(1, 0, 1, 0)] * ipus), 5 * 2**20)


def test_the_largest_numbers_stay_below_infinity():
  count, large = checks.MAX_LAYERS, checks.MAX_NUMBER
  names = list(map(str, range(count)))
  profile = {"layerName": names, "layerInfo": [layer(large)] * count}
  assert search.best_partition(profile, line((1, 0, 1, 0)), 0) == [0, count]
  profile["layerInfo"] = [layer(inputs=large)] * count
  with pytest.raises(ValueError, match=r"connection\[0\].recvGBps"):
    search.best_partition(profile, line((1e-9, 0, 1, 0)), 0)
