"""The library against the plain forms in float64, on random shapes.

CI also runs this file under AddressSanitizer.
"""

import concurrent.futures
import functools
import os

import numpy as np
import pytest
import tensorflow as tf

from ipu_tensorflow_addons._support import isolation
from ipu_tensorflow_addons.backends import cells
from ipu_tensorflow_addons.backends.native import (
  ctc,
  library,
  normalization,
  recurrent,
  updates,
)
from ipu_tensorflow_addons.backends.portable import update_rules
from ipu_tensorflow_addons.testing import marks

needs_library = pytest.mark.skipif(
  isinstance(library.load(), str), reason=f"Here {library.load()}."
)
# They lie on each side of the widths of vectors, panels and tiles.
SIZES = [1, 2, 3, 5, 7, 8, 9, 15, 16, 17, 31, 33, 50]
ACTIVATIONS = ["tanh", "sigmoid", "relu", "hard_sigmoid", "keras3_hard_sigmoid"]


def sometimes(random, value):
  return value if random.random() < 0.5 else None


def size(random, may_be_empty=False):
  return (
    0 if may_be_empty and random.random() < 0.1 else int(random.choice(SIZES))
  )


def scan(random, steps=None, batch=None, units=None):
  """Returns a function of tensors and its arrays, as the next two do."""
  steps = steps or random.integers(5)
  batch, units = batch or size(random, True), units or size(random)
  gates, has_bias, has_scores = random.choice([3, 4]), *(random.random(2) < 0.5)
  names = (
    random.choice(ACTIVATIONS),
    random.choice(["sigmoid", *ACTIVATIONS[3:]]),
  )
  mask = sometimes(random, tf.constant(random.random((steps, batch)) < 0.7))
  dropout = sometimes(random, 2.0 * (random.random((batch, units)) < 0.5))

  def function(x, kernel, recurrent_kernel, biases, h, c, scores):
    recurrent_bias = biases[1] if gates == 3 and has_bias else None
    cell = cells.Cell(
      kernel,
      recurrent_kernel / units,
      biases[0],
      recurrent_bias,
      *map(str, names),
    )
    factors = None if dropout is None else tf.constant(dropout, x.dtype)
    if gates == 4:
      return recurrent.lstm(cell, x, [h, c], mask, factors)
    return recurrent.gru(
      cell, x, [h], mask, factors, tf.sigmoid(scores) if has_scores else None
    )

  width, state = gates * units, (batch, units)
  shapes = [
    (steps, batch, 2),
    (2, width),
    (units, width),
    (2, width),
    state,
    state,
    (steps, batch),
  ]
  return function, [random.normal(size=shape) for shape in shapes]


def norm(random, batch=None, positions=None):
  groups = int(random.choice([1, 1, 2, 3]))
  channels = groups * size(random)
  positions = positions or int(random.choice([0, 1, 1, 1, 2, 70]))
  is_first, is_strided = map(bool, random.random(2) < 0.3)
  shape = (
    batch or size(random, True),
    *[positions, channels][:: -1 if is_first else 1],
  )
  mask = sometimes(
    random, tf.constant(random.random(shape[: random.integers(1, 3)]) < 0.7)
  )

  def function(x, gamma, beta):
    return normalization.group_norm(
      x, gamma, beta, groups, is_first, is_strided, 0.125, mask
    )

  offset = random.choice([0, 1000])
  return function, [
    offset + random.normal(size=shape),
    *random.normal(size=(2, channels)),
  ]


def loss(random, steps=None, batch=None):
  steps, batch = steps or random.integers(12), batch or size(random, True)
  classes, width = size(random) + 1, random.integers(10)
  blank = int(random.integers(classes))
  labels = (blank + random.integers(1, classes, (batch, width))) % classes
  lengths = [random.integers(most + 1, size=batch) for most in (width, steps)]
  labels, *lengths = (tf.constant(x, tf.int32) for x in (labels, *lengths))

  def function(logits):
    losses = ctc.ctc_loss(labels, logits, *lengths, blank, True)
    return tf.where(tf.math.is_inf(losses), -tf.ones_like(losses), losses)

  return function, [3 * random.normal(size=(steps, batch, classes))]


def results(function, arrays, dtype):
  """Returns the outputs and their gradients. Only float32 is native."""
  inputs = [tf.constant(np.float32(x).astype(dtype)) for x in arrays]
  with tf.GradientTape() as tape:
    tape.watch(inputs)
    outputs = tf.nest.flatten(function(*inputs))
  upstream = [
    np.cos(np.arange(y.numpy().size)).reshape(y.shape).astype(dtype)
    for y in outputs
  ]
  gradients = tape.gradient(
    outputs, inputs, list(map(tf.constant, upstream)), "zero"
  )
  return [tf.convert_to_tensor(x).numpy() for x in (*outputs, *gradients)]


def stepped(random, dtype, count=None):
  """Returns a weight and its slots, after a step of one of the rules."""
  count = count or int(random.choice([0, *SIZES, 40_000]))
  scalar = lambda value: tf.constant(value, dtype)  # noqa: E731
  moments = update_rules.moment_coefficients(
    scalar(0.5), scalar(0.75), 0.125, 3, True, dtype
  )
  flag, name = bool(random.random() < 0.5), np.dtype(dtype).name
  decay, clip = sometimes(random, scalar(0.5)), sometimes(random, 0.25)
  rule, settings, slots = [
    (
      update_rules.adam,
      update_rules.AdamSettings(moments, scalar(0.5), name),
      2 + flag,
    ),
    (
      update_rules.lamb,
      update_rules.LambSettings(
        moments, scalar(0.5), decay, flag, clip, name, name
      ),
      2,
    ),
    (
      update_rules.momentum,
      update_rules.MomentumSettings(scalar(0.5), scalar(0.25), flag, name),
      1,
    ),
  ][random.integers(3)]
  values = np.float32(random.normal(size=(2 + slots, count))).astype(dtype)
  values[3:] = np.abs(values[3:])
  if dtype == np.float64:
    change, *next_slots = rule(settings, *map(tf.constant, values))
    return [values[1] + change.numpy(), *(x.numpy() for x in next_slots)]
  variables = [tf.Variable(x) for x in values[1:]]
  updates.run(settings, tf.constant(values[0]), variables)
  return [variable.numpy() for variable in variables]


def computed(kind, seed, dtype=np.float32, **sizes):
  random = np.random.default_rng(seed)
  if kind is stepped:
    return stepped(random, dtype, **sizes)
  return results(*kind(random, **sizes), dtype)


@pytest.mark.parametrize(
  "seeds",
  [range(6), pytest.param(range(6, 60), marks=marks.exhaustive)],
  ids=["few", "many"],
)
@pytest.mark.parametrize(
  "kind", [scan, norm, loss, pytest.param(stepped, marks=needs_library)]
)
def test_each_set_of_instructions_gives_the_plain_results(
  kind, seeds, monkeypatch
):
  best = library.instructions()
  names = ["plain"] if best is None else library.INSTRUCTIONS[: best + 1]
  # The plain norm keeps its mean in float32, which shows far from zero.
  precision = 2e-4 if best is None else 2e-5
  for seed in seeds:
    expected = computed(kind, seed, np.float64)
    for name in names:
      monkeypatch.setenv("IPU_ADDONS_KERNELS", name)
      for a, b in zip(computed(kind, seed), expected):
        tolerance = precision * np.abs(b).max(initial=1)
        np.testing.assert_allclose(a, b, 0, tolerance, err_msg=f"{seed} {name}")


LARGE = {
  scan: {"steps": 9, "batch": 37, "units": 40},
  norm: {"batch": 37, "positions": 700},
  loss: {"steps": 90, "batch": 37},
  stepped: {"count": 300_001},
}


def large(kind, seed=1):
  return np.concatenate(
    [x.ravel() for x in computed(kind, seed, **LARGE[kind])]
  )


@pytest.mark.parametrize("kind", LARGE)
@needs_library
def test_threads_change_no_bit(kind, monkeypatch):
  for seed in range(3):
    monkeypatch.setattr(library, "threads", lambda: 1)
    expected = large(kind, seed)
    monkeypatch.setattr(library, "threads", lambda: 5)
    np.testing.assert_array_equal(large(kind, seed), expected)


@needs_library
def test_calls_from_several_threads():
  expected = [large(kind) for kind in LARGE]
  with concurrent.futures.ThreadPoolExecutor(4) as threads:
    for index, result in enumerate(threads.map(large, [*LARGE] * 3)):
      np.testing.assert_array_equal(result, expected[index % len(LARGE)])


@pytest.mark.parametrize("shape", [(1, 1, 2**16), (1, 2**14, 4)])
@needs_library
def test_a_norm_is_precise_if_its_first_value_is_an_outlier(shape):
  x = np.random.default_rng(0).normal(size=shape).astype("float32")
  x[0, 0, 0] = 12345.678
  ones = tf.ones(shape[-1])
  y = normalization.group_norm(
    tf.constant(x), ones, 0 * ones, 1, False, False, 0
  )
  exact = x.astype("float64")
  np.testing.assert_allclose(
    y, (exact - exact.mean()) / exact.std(), 2e-6, 1e-7
  )


def normalize_large():
  x, ones = (
    tf.constant(np.float32(np.arange(2**18) % 7).reshape(512, -1)),
    tf.ones(512),
  )
  return normalization.group_norm(x, ones, ones, 1, False, False, 1.0).numpy()


def threads_added_and_a_forks_status(threads):
  tf.config.threading.set_intra_op_parallelism_threads(threads)
  tf.ones(2) + 1
  before = set(os.listdir("/proc/self/task"))  # Some of these may yet end.
  expected = normalize_large()
  added = len(set(os.listdir("/proc/self/task")) - before)
  if not (child := os.fork()):
    os._exit(int(not np.array_equal(normalize_large(), expected)))
  return added, os.waitpid(child, 0)[1]


@marks.exhaustive
@pytest.mark.parametrize("threads", [1, 3])
@needs_library
def test_it_starts_only_the_threads_allowed_and_survives_a_fork(
  threads, monkeypatch
):
  monkeypatch.syspath_prepend(os.path.dirname(__file__))
  with isolation.Worker(300) as worker:
    result = worker.call(
      "kernels_test", "threads_added_and_a_forks_status", threads
    )
  assert result == [threads - 1, 0]


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_values_that_are_not_finite_come_through(value):
  function, arrays = scan(np.random.default_rng(0), 2, 3, 4)
  arrays[1][:] = value
  assert np.isnan(
    function(*(tf.constant(x, tf.float32) for x in arrays))[0]
  ).any()


@functools.lru_cache(maxsize=None)
def variables():
  return [tf.Variable([1.0, 2.0]), tf.Variable([1.0])]


def ones(*shapes):
  return [tf.ones(shape) for shape in shapes]


def integers(*values):
  return [tf.constant(value, tf.int32) for value in values]


@pytest.mark.parametrize(
  "kernel, settings, inputs, outputs, message",
  [
    ("missing", [], lambda: ones([1]), 1, "no kernel"),
    ("lstm", [0, 1], lambda: ones([2, 3, 8]), 3, "input is missing"),
    ("lstm", [0, 9], lambda: ones([2, 3, 8]), 3, "setting is out of range"),
    (
      "lstm",
      [0, 1],
      lambda: ones([2, 3, 8], [8], [2, 8], [3, 2], [2, 2], [], []),
      3,
      r"shape \[3, 2\], but is \[2, 2\]",
    ),
    ("gru", [0, 1], lambda: ones([2, 3]), 2, "wrong rank"),
    (
      "group_norm",
      [2, 0, 1],
      lambda: ones([1, 1, 3], [3], [3], []),
      1,
      "must divide",
    ),
    (
      "group_norm",
      [1, 0, 1],
      lambda: ones([1, 1, 3], [3], [3], [1, 2]),
      1,
      "needs to be of shape",
    ),
    (
      "group_norm",
      [1, 0, 1],
      lambda: ones([1, 1, 3], [3], [3], []),
      0,
      "output is missing",
    ),
    (
      "group_norm",
      [1, 0, 1],
      lambda: ones([1, 1, 3], [3], [3], []),
      3,
      "too many outputs",
    ),
    (
      "ctc",
      [0],
      lambda: ones([2, 1, 3]) + integers([[3]], [1], [2]),
      1,
      "not a class",
    ),
    ("ctc", [0], lambda: ones([2, 1, 3], [1, 1], [1], [1]), 1, "wrong dtype"),
    ("momentum", [0], lambda: ones([], [], [2], [2], [2]), 0, "not a variable"),
    (
      "momentum",
      [0],
      lambda: ones([], [], [2]) + [x.handle for x in variables()],
      0,
      "needs to be of shape",
    ),
  ],
)
@needs_library
def test_the_operations_check_what_they_are_given(
  kernel, settings, inputs, outputs, message
):
  with pytest.raises(tf.errors.InvalidArgumentError, match=message):
    library.load().ops.IpuAddonsUpdate(
      args=inputs(),
      Tout=[tf.float32] * outputs,
      kernel=kernel,
      settings=settings,
      shapes=[],
      threads=1,
      instructions=0,
    )
