"""Each way in which IPU TensorFlow shows an IPU, with no model installed."""

import contextlib
import sys
import types

import pytest
import tensorflow as tf
from tensorflow.python.framework import func_graph

from ipu_tensorflow_addons.backends.poplar import device

IPU = "/device:IPU:0"


class IPUStrategy(tf.distribute.OneDeviceStrategy):
  pass


class PopDistStrategy(tf.distribute.OneDeviceStrategy):
  """Like the real one, it is no IPUStrategy, and places what it runs."""


@pytest.fixture(autouse=True)
def sdk(monkeypatch):
  strategies = types.SimpleNamespace(IPUStrategyV1=IPUStrategy)
  ipu = types.SimpleNamespace(ipu_strategy=strategies)
  monkeypatch.setitem(sys.modules, "tensorflow.python.ipu", ipu)


def traced(function=device.tracing_for_ipu, name="program", **options):
  """Returns what `function` does while a new tf.function traces it."""
  results = []

  def program():
    results.append(function())

  program.__name__ = name
  tf.function(program, autograph=False, **options).get_concrete_function()
  return results[0]


def inside(scope, function=device.tracing_for_ipu):
  """Returns a function that calls `function` in a new `scope()`."""

  def scoped():
    with scope():
      return function()

  return scoped


def on(name, function=device.tracing_for_ipu):
  return inside(lambda: tf.device(name), function)


def stage():
  """Traces as a pipeline's stage or an outlined function is: in a new graph."""
  with func_graph.FuncGraph("stage").as_default():
    return device.tracing_for_ipu()


def outside_compilation():
  attributes = {"_xla_outside_compilation": tf.compat.v1.AttrValue(s=b"host")}
  return tf.compat.v1.get_default_graph()._attr_scope(attributes)


@pytest.mark.parametrize("kind", [IPUStrategy, PopDistStrategy])
@pytest.mark.parametrize("function", [device.tracing_for_ipu, stage])
def test_a_replica_of_any_strategy(kind, function):
  assert kind(IPU).run(lambda: traced(function))


@pytest.mark.parametrize("kind", [IPUStrategy, PopDistStrategy])
@pytest.mark.parametrize("function", [device.tracing_for_ipu, on("/cpu:0")])
def test_a_merge_call(kind, function):
  def replica():
    return tf.distribute.get_replica_context().merge_call(lambda _: function())

  strategy = kind(IPU)
  assert traced(lambda: strategy.run(replica))


@pytest.mark.parametrize("function", [device.tracing_for_ipu, stage])
@pytest.mark.parametrize("name", [IPU, "/job:localhost/device:IPU:1"])
def test_a_device_scope(function, name):
  assert on(name, lambda: traced(function))()
  assert traced(on(name, function))
  assert traced(on(name, lambda: traced(function)))
  with tf.Graph().as_default():
    assert on(name, function)()
    assert on(name, lambda: traced(function))()


def test_the_innermost_device_decides_unless_the_program_is_compiled():
  with tf.device(IPU):
    assert not traced(on("/cpu:0"))
    assert not traced(on("/cpu:0", stage))
  assert not traced(on(IPU, on("/cpu:0")))
  assert tf.function(on(IPU, on("/cpu:0")), jit_compile=True, autograph=False)()
  with tf.device("/cpu:0"):
    assert traced(on(IPU))
  with tf.Graph().as_default(), tf.compat.v1.device(IPU):
    assert not on("/cpu:0")()
    assert not inside(lambda: tf.compat.v1.device(None))()
    assert inside(lambda: tf.compat.v1.device("/job:worker"))()


@pytest.mark.parametrize("function", [device.tracing_for_ipu, stage])
def test_outside_compilation_is_the_host(function):
  outside = inside(outside_compilation, function)
  assert not IPUStrategy(IPU).run(lambda: traced(outside))
  with tf.Graph().as_default():
    assert not on(IPU, outside)()


@pytest.mark.parametrize(
  "scope", [contextlib.nullcontext, lambda: IPUStrategy(IPU).scope()]
)
def test_host_code(scope):
  with scope():
    assert not device.tracing_for_ipu()
    assert not traced()
    assert not traced(jit_compile=True)
  assert not on(IPU)()
  with tf.Graph().as_default():
    assert not stage()


def test_a_dataset_is_on_the_host_wherever_it_is_made():
  with tf.device(IPU):
    dataset = tf.data.Dataset.range(1).map(lambda _: device.tracing_for_ipu())
  assert list(dataset.as_numpy_iterator()) == [False]


def test_without_ipu_tensorflow_there_is_no_ipu(monkeypatch):
  monkeypatch.delitem(sys.modules, "tensorflow.python.ipu")
  assert not traced(on(IPU))


def export_single_step(predict_step, preprocessing_step, postprocessing_step):
  steps = (preprocessing_step, predict_step, postprocessing_step)
  return [traced(step, step.__name__) for step in steps]


def export_for_ipu_serving(*steps):
  return [traced(step) for step in steps]


def test_an_export_is_for_an_ipu_but_for_its_host_steps():
  def before():
    return device.tracing_for_ipu()

  def after():
    return stage()

  exporter = types.FunctionType(
    export_single_step.__code__,
    {"__name__": "tensorflow.python.ipu.serving", "traced": traced},
  )
  assert exporter(stage, before, after) == [False, True, False]
  assert export_single_step(stage, before, after) == [False] * 3
  outside = inside(outside_compilation)
  assert export_for_ipu_serving(stage, outside) == [True, False]
