"""A function follows the configuration and the place of each call."""

import sys
import threading

import numpy as np
import pytest
import tensorflow as tf

from conformance import fixtures
from ipu_tensorflow_addons.ipu_model.ipu import utils
from ipu_tensorflow_addons.ipu_model.runtime.loose_operations_test import (
  HALF,
  as_hardware,  # noqa: F401
  each_way,
  eagerly,
  in_a_program,
  square_on_an_ipu,
  with_the_scope_outside,
)


def set_nanoo(value):
  fixtures.strategy(1, {"floating_point_behaviour.nanoo": value})


@pytest.mark.parametrize(
  "around",
  [
    lambda inner: inner,
    lambda inner: tf.function(lambda x: inner(x), autograph=False),
    lambda inner: tf.function(
      lambda x: tf.cond(x > 0, lambda: inner(x), lambda: x)
    ),
    lambda inner: lambda x: inner.get_concrete_function(x)(x),
  ],
)
def test_a_function_follows_each_new_configuration(around):
  inner, x = tf.function(square_on_an_ipu), tf.constant(HALF(400))
  function = around(inner)
  for nanoo, expected in ((False, 65504), (True, np.nan), (False, 65504)):
    set_nanoo(nanoo)
    inner(x)  # So that the outer function finds it traced.
    np.testing.assert_array_equal(function(x), expected)


def test_threads_follow_a_new_configuration_together():
  function, x = tf.function(square_on_an_ipu), tf.constant(HALF(400))
  start, results = threading.Barrier(6), []

  def work():
    start.wait()
    results.append(function(x).numpy())

  interval = sys.getswitchinterval()
  sys.setswitchinterval(1e-6)
  try:
    for nanoo in (False, True) * 5:
      set_nanoo(nanoo)
      results.clear()
      threads = [threading.Thread(target=work, daemon=True) for _ in range(6)]
      for thread in threads:
        thread.start()
      for thread in threads:
        thread.join(30)
      np.testing.assert_array_equal(results, [np.nan if nanoo else 65504] * 6)
  finally:
    sys.setswitchinterval(interval)


def test_a_method_that_made_a_variable_keeps_it_under_a_new_configuration():
  class Counter(tf.Module):
    total = None

    @tf.function(input_signature=[tf.TensorSpec([], tf.float16)])
    def add(self, x):
      if self.total is None:
        self.total = tf.Variable(HALF(0))
      return eagerly(self.total.assign_add, x)

  counter = Counter()
  set_nanoo(False)
  assert counter.add(HALF(60000)) == 60000
  set_nanoo(True)
  assert np.isnan(counter.add(HALF(60000)))


def test_a_function_follows_a_new_seed_and_a_new_trap():
  fixtures.strategy(1, {"floating_point_behaviour.esr": 1})
  ratio = tf.function(lambda x, y: eagerly(tf.divide, x, y))

  def thirds(seed):
    utils.reset_ipu_seed(seed)
    return list(ratio(np.ones(100, HALF), HALF(3)).numpy())

  assert thirds(1) == thirds(1) != thirds(2)
  one, zero = tf.constant(1.0), tf.constant(0.0)
  assert ratio(one, zero) == np.inf
  fixtures.strategy(1, {"floating_point_behaviour.div0": True})
  with pytest.raises(tf.errors.InternalError, match="div0 is on"):
    ratio(one, zero)


def test_a_concrete_function_is_refused_only_while_it_would_be_wrong():
  set_nanoo(False)
  half, single = tf.constant(HALF(400)), tf.constant(400.0)
  of_halves, of_singles = map(
    tf.function(square_on_an_ipu).get_concrete_function, (half, single)
  )
  set_nanoo(True)
  with pytest.raises(RuntimeError, match="get_concrete_function again"):
    of_halves(half)
  assert of_singles(single) == 160000
  set_nanoo(False)
  assert of_halves(half) == 65504


def test_a_function_overflows_alike_after_it_has_been_part_of_a_program():
  function, x = tf.function(square_on_an_ipu), tf.constant(HALF(400))
  assert [in_a_program(function, x), function(x)] == [65504] * 2


def test_a_trace_for_a_program_is_not_handed_out():
  fixtures.strategy(1)
  function, x = tf.function(square_on_an_ipu), tf.constant(HALF(400))
  with_the_scope_outside(function, x)
  assert function.get_concrete_function(x)(x) == 65504


@pytest.mark.parametrize(
  "make",
  [
    lambda x: tf.function(tf.square),
    lambda x: tf.function(lambda x: x * x).get_concrete_function(x),
    lambda x: eagerly(tf.function(lambda x: x * x).get_concrete_function, x),
  ],
)
def test_a_function_runs_where_it_is_called(make):
  fixtures.strategy(1)
  x = tf.constant(HALF(400))
  function = make(x)
  results = [function(x), eagerly(function, x), function(x)]
  assert results == [np.inf, 65504, np.inf]


@each_way
def test_a_loaded_function_runs_where_it_is_called(run, tmp_path):
  fixtures.strategy(1)
  module, x = tf.Module(), tf.constant(HALF(400))
  module.w = tf.Variable(x)
  module.scale = tf.function(lambda x: module.w * x, [tf.TensorSpec([], HALF)])
  eagerly(tf.saved_model.save, module, str(tmp_path), module.scale)
  loaded = eagerly(tf.saved_model.load, str(tmp_path))
  signature = loaded.signatures["serving_default"]
  for scale in (loaded.scale, lambda x: signature(x=x)["output_0"]):
    assert [run(scale, x), scale(x)] == [65504, np.inf]


def test_a_function_that_runs_a_program_can_be_saved(tmp_path):
  strategy, module = fixtures.strategy(1), tf.Module()
  module.w, x = tf.Variable(HALF(400)), tf.constant(HALF([400, 2]))
  program = tf.function(lambda x: tf.map_fn(lambda y: module.w * y, x))
  module.scale = tf.function(lambda x: strategy.run(program, [x]))
  module.scale(x)
  tf.saved_model.save(module, str(tmp_path))
  for each in (tf.saved_model.load(str(tmp_path)), module):
    np.testing.assert_array_equal(each.scale(x), [65504, 800])


def test_a_dataset_that_is_made_in_the_scope_is_on_the_host():
  fixtures.strategy(1, {"floating_point_behaviour.div0": True})
  dataset = eagerly(tf.data.Dataset.from_tensors(0.0).map, lambda x: 1 / x)
  assert list(dataset.as_numpy_iterator()) == [np.inf]


def test_a_dataset_with_a_function_of_tensorflow_1s_is_still_read():
  numbers = tf.compat.v1.data.Dataset.range(3)
  doubles = numbers.map_with_legacy_function(lambda x: 2 * x)
  assert list(doubles.as_numpy_iterator()) == [0, 2, 4]
