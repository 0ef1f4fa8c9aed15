"""The kernels that XLA compiles, which the table's small arrays never reach."""

import gc

import numpy as np
import pytest
import tensorflow as tf
from packaging import version

from conformance import derivatives, suites, table
from conformance.case import assert_all_close, is_float
from ipu_tensorflow_addons._support import isolation
from ipu_tensorflow_addons.keras import layers, optimizers
from ipu_tensorflow_addons.testing import (
  arrays,
  check_gradients,
  check_serialization,
  marks,
)
from ipu_tensorflow_addons.testing.reference import optimizers as rules

COMPILES = version.parse(tf.__version__).release >= (2, 16)

CASES = {
  str(case): case
  for case in table.LAYERS
  if any(word in str(case) for word in ("LSTM", "GRU", "Norm", "CTCLoss"))
}
each_kernel = pytest.mark.parametrize(
  "case",
  [CASES[name] for name in ("PopnnGRU", "GroupNormalization", "CTCLoss")],
  ids=str,
)


@pytest.fixture(autouse=True)
def _compile_at_any_size(monkeypatch, request):
  if not (COMPILES or request.function is test_what_is_compiled):
    pytest.skip("Kernels are compiled from TensorFlow 2.16 on.")
  monkeypatch.setenv("IPU_ADDONS_XLA", "always")


def is_compiled(operation):
  return "_XlaMustCompile" in operation.node_def.attr


def compiled_calls(function, *arguments):
  graph = tf.function(function).get_concrete_function(*arguments).graph
  return sum(map(is_compiled, graph.get_operations()))


@suites.each("case", CASES.values(), quick=["PopnnGRU", "LayerNormalization"])
def test_values_and_gradients(case):
  layer = case.built()
  compute = case.with_gradients(layer)
  assert compiled_calls(compute, *case.tensors) >= 2
  outputs, gradients = tf.function(compute)(*case.tensors)
  assert_all_close(outputs, case.expected(layer.get_weights(), case.inputs))
  # Eagerly they are TensorFlow's own, which layers_test.py checks.
  assert_all_close(gradients, compute(*case.tensors)[1])


@marks.exhaustive
@each_kernel
def test_second_derivatives_from_a_tape_outside_the_function(case):
  layer = case.built()
  outputs = tf.function(lambda *inputs: case.outputs(layer, *inputs))
  check_gradients(outputs, case.inputs, order=2)


@marks.exhaustive
@each_kernel
def test_half_precision_inside_a_function_that_is_itself_compiled(case):
  layer = case.built(dtype="mixed_float16")
  compute = case.with_gradients(layer)
  results = tf.function(compute, jit_compile=True)(*case.tensors)
  assert_all_close(results, compute(*case.tensors), 2e-2)


@marks.exhaustive
def test_a_jacobian():
  layer = layers.LayerNormalization()

  def jacobian(x):
    with tf.GradientTape() as tape:
      tape.watch(x)
      y = layer(x)
    return tape.jacobian(y, x)

  x = tf.constant(arrays.normal(2, 3))
  assert_all_close(tf.function(jacobian)(x), jacobian(x))


def sequence_model(shape=(None, 3), batch_size=None):
  model = tf.keras.Sequential(
    [
      tf.keras.Input(shape, batch_size),
      layers.LSTM(4, return_sequences=True),
      layers.GroupNormalization(2),
    ]
  )
  arrays.randomize_weights(model)
  return model


def ctc_step(model):
  """Takes inputs of any batch size and length."""

  def step(x, labels):
    batch, steps, _ = tf.unstack(tf.shape(x))
    with tf.GradientTape() as tape:
      loss = layers.CTCLoss(from_logits=True)(
        labels,
        tf.transpose(model(x), [1, 0, 2]),
        tf.fill([batch], tf.shape(labels)[1]),
        steps - tf.range(batch) % 2,
      )
    return loss, tape.gradient(loss, model.weights)

  signature = [
    tf.TensorSpec([None, None, 3]),
    tf.TensorSpec([None, None], tf.int32),
  ]
  return step, tf.function(step, input_signature=signature)


@marks.exhaustive
def test_sizes_that_are_unknown_are_not_compiled():
  eager, traced = ctc_step(sequence_model())
  operations = traced.get_concrete_function().graph.get_operations()
  assert not any(map(is_compiled, operations))
  x, labels = arrays.normal(9, 17, 3), np.ones((9, 4), np.int32)
  assert_all_close(traced(x, labels), eager(x, labels), 1e-4)


def test_only_the_sizes_of_a_functions_first_trace_are_compiled(monkeypatch):
  monkeypatch.setenv("IPU_ADDONS_XLA", "auto")
  layer = layers.LayerNormalization()

  def calls(function, rows, training=False):
    spec = tf.TensorSpec([rows, 16])
    graph = function.get_concrete_function(spec, training=training).graph
    return sum(map(is_compiled, graph.get_operations()))

  function = tf.function(layer)
  assert [calls(function, rows) for rows in (4096, 4097, 4098)] == [1, 0, 0]
  assert calls(function, 4096, training=True) == 1
  # What another function has met makes no difference.
  assert calls(tf.function(layer), 4097) == 1


@marks.exhaustive
def test_a_state_that_would_grow_on_zeros_has_finite_gradients():
  layer = layers.GRU(2, "relu", reset_after=False)
  layer.build((None, None, 2))
  grows = np.hstack([np.zeros((2, 4)), 50 * np.eye(2)])
  layer.set_weights([-grows, grows, np.array([-9, -9, 9, 9, 1, 1])])

  def gradients(x):
    with tf.GradientTape() as tape:
      y = layer(x)
    return tape.gradient(y, layer.weights)

  traced = tf.function(
    gradients, input_signature=[tf.TensorSpec([None, 40, 2])]
  )
  x = tf.ones([9, 40, 2])
  assert_all_close(traced(x), gradients(x))


def test_a_size_that_depends_on_data_inside_a_compiled_function():
  layer, x = layers.LayerNormalization(), tf.constant(arrays.normal(5, 3))

  def of_some(x):
    return layer(tf.boolean_mask(x, x[:, 0] > 0))

  wanted = of_some(x)
  assert_all_close(tf.function(of_some, jit_compile=True)(x), wanted)


@marks.exhaustive
@each_kernel
def test_forward_mode_of_a_function_that_has_been_compiled(case):
  layer = case.built()
  loss = tf.function(derivatives.loss_of(case, layer))
  graph = loss.get_concrete_function(*case.tensors).graph
  assert any(map(is_compiled, graph.get_operations()))
  slope = derivatives.forward_slope(loss, layer, case.tensors)
  derivatives.assert_is_the_slope(slope, case, layer)


@marks.exhaustive
@each_kernel
def test_vectorized_gradients(case):
  compute = case.with_gradients(case.built())

  def gradients(scale):
    return compute(*(x * scale if is_float(x) else x for x in case.tensors))[1]

  second = [
    part[1] for part in tf.vectorized_map(gradients, tf.constant([1.0, 0.5]))
  ]
  assert_all_close(second, gradients(0.5), 1e-4)


def test_checking_numerics():
  layer, x = layers.LayerNormalization(), tf.constant(arrays.normal(2, 7))
  wanted = layer(x)
  tf.debugging.enable_check_numerics()
  try:
    assert_all_close(tf.function(layer)(x), wanted)
  finally:
    tf.debugging.disable_check_numerics()


@marks.exhaustive
@pytest.mark.parametrize("shape", [(0, 2, 3), (2, 0, 3)])
def test_no_sequences_or_no_steps(shape):
  model = sequence_model()

  def step(x):
    with tf.GradientTape() as tape:
      y = model(x)
    return y, tape.gradient(y, model.weights)

  traced = tf.function(step, input_signature=[tf.TensorSpec([None, None, 3])])
  y, gradients = traced(tf.zeros(shape))
  assert y.shape == (*shape[:2], 4)
  assert_all_close(gradients, [0 * w for w in model.get_weights()])


def test_ctc_with_no_steps_is_certain_of_no_labels():
  lengths = tf.zeros([2], tf.int32)

  @tf.function(input_signature=[tf.TensorSpec([None, 2, 4])])
  def loss(x):
    return layers.CTCLoss()(tf.ones([2, 1], tf.int32), x, lengths, lengths)

  assert loss(tf.zeros([0, 2, 4])) == 0


@marks.exhaustive
def test_saving():
  check_serialization(sequence_model(), arrays.normal(2, 5, 3))


@marks.exhaustive
def test_an_exported_model_needs_no_xla(tmp_path):
  model = sequence_model()
  model(arrays.normal(2, 5, 3))
  model.export(str(tmp_path), verbose=False)
  assert b"_XlaMustCompile" not in (tmp_path / "saved_model.pb").read_bytes()


@marks.exhaustive
def test_a_function_that_was_compiled_is_saved_with_its_gradient(tmp_path):
  module, x = tf.Module(), tf.constant(arrays.normal(2, 5, 3))
  model = sequence_model()
  module.weights = [weight.value for weight in model.weights]
  module.run = tf.function(model).get_concrete_function(x)
  tf.saved_model.save(module, str(tmp_path))
  loaded = tf.saved_model.load(str(tmp_path))
  check_gradients(loaded.run, [x])


@pytest.mark.parametrize("batch", [2, None])
def test_a_function_that_was_compiled_converts_to_tflite(batch):
  model = sequence_model((5, 3), 2) if batch else layers.LayerNormalization()
  x = arrays.normal(batch or 1, 5, 3)
  traced = tf.function(model).get_concrete_function(
    tf.TensorSpec([batch, 5, 3])
  )
  converter = tf.lite.TFLiteConverter.from_concrete_functions([traced])
  lite = tf.lite.Interpreter(model_content=converter.convert())
  lite.allocate_tensors()
  lite.set_tensor(lite.get_input_details()[0]["index"], x)
  lite.invoke()
  result = lite.get_tensor(lite.get_output_details()[0]["index"])
  assert_all_close(result, model(x))


@marks.exhaustive
@pytest.mark.parametrize(
  ("optimizer", "reference"),
  [
    (
      lambda: optimizers.LAMBIpuOptimizer(0.1, epsilon=1e-6),
      lambda w, g: rules.lamb(w, g, lambda _: 0.1, (0.9, 0.999), 1e-6, 0),
    ),
    (
      lambda: optimizers.AdamIpuOptimizer(0.1, amsgrad=True),
      lambda w, g: rules.adam(
        w, g, lambda _: 0.1, (0.9, 0.999), 1e-7, amsgrad=True
      ),
    ),
    (
      lambda: optimizers.SGDIpuOptimizer(0.1, momentum=0.5),
      lambda w, g: rules.sgd(w, g, lambda _: 0.1, 0.5),
    ),
  ],
  ids=["LAMB", "AMSGrad", "momentum"],
)
def test_optimizers(optimizer, reference):
  shapes = [(3,)] * 9 + [(2, 2)]
  starts, *steps = (
    [arrays.normal(*s, seed=20 * step + n) for n, s in enumerate(shapes)]
    for step in range(4)
  )

  def train():
    weights, rule = list(map(tf.Variable, starts)), optimizer()

    def step(gradients):
      rule.apply_gradients(zip(gradients, weights))

    rule.build(weights)
    assert compiled_calls(step, list(map(tf.constant, starts))) == 3
    traced = tf.function(step)
    for gradients in steps:
      traced(gradients)
    return [weight.numpy() for weight in weights]

  expected = [reference(w, g) for w, *g in zip(starts, *steps)]
  assert_all_close(train(), expected)
  gc.collect()  # The code is used again after its first variables have gone.
  assert_all_close(train(), expected)


@marks.exhaustive
def test_weight_decay_that_is_turned_on_after_compiling():
  start, gradient = arrays.normal(4, 3), arrays.normal(4, 3, seed=1)
  weight, optimizer = tf.Variable(start), optimizers.LAMBIpuOptimizer(0.0)
  step = tf.function(lambda: optimizer.apply_gradients([(gradient, weight)]))
  step()
  optimizer.learning_rate, optimizer.weight_decay_rate = 0.1, 0.5
  step()
  expected = rules.lamb(
    start, [gradient] * 2, lambda step: 0.1 * step, weight_decay=0.5
  )
  assert_all_close(weight, expected)


TWO_CPUS = """
import tensorflow as tf
(cpu,) = tf.config.list_physical_devices("CPU")
tf.config.set_logical_device_configuration(
  cpu, [tf.config.LogicalDeviceConfiguration()] * 2
)
"""


def steps_on_another_device():
  """Returns weights on a second CPU that have taken one step down from 1."""
  weights = []
  for optimizer in (optimizers.AdamIpuOptimizer, optimizers.LAMBIpuOptimizer):
    for slots_device in ("CPU:0", "CPU:1"):
      with tf.device("CPU:1"):
        weight = tf.Variable([1.0])
      rule = optimizer(0.25)
      with tf.device(slots_device):
        rule.build([weight])
      tf.function(rule.apply_gradients)([(tf.ones(1), weight)])
      weights.append(float(weight[0]))
  return weights


@marks.exhaustive
def test_a_weight_on_another_device():
  with isolation.Worker(600) as process:
    process.call("builtins", "exec", TWO_CPUS, {})
    weights = process.call(
      "conformance.compiled_test", "steps_on_another_device"
    )
  np.testing.assert_allclose(weights, [0.75] * 4, rtol=1e-4)


def test_a_subclass_sees_its_variable_updated():
  class Clipped(optimizers.LAMBIpuOptimizer):
    def _resource_apply_dense(self, grad, var, apply_state=None):
      super()._resource_apply_dense(grad, var, apply_state)
      return var.assign(tf.maximum(var, 1.0))

  weight, optimizer = tf.Variable([1.0]), Clipped(0.5)
  tf.function(lambda: optimizer.apply_gradients([(tf.ones(1), weight)]))()
  assert weight.numpy() == [1.0]


@pytest.mark.parametrize(
  ("setting", "rows", "calls"),
  [("", 4, 0), ("", 4096, 1), (" Never ", 4096, 0), ("always", 4, 1)],
)
def test_what_is_compiled(setting, rows, calls, monkeypatch):
  monkeypatch.setenv("IPU_ADDONS_XLA", setting)
  layer = layers.LayerNormalization()
  assert compiled_calls(layer, tf.ones([rows, 16])) == calls * COMPILES


def test_an_unknown_setting_is_refused(monkeypatch):
  monkeypatch.setenv("IPU_ADDONS_XLA", "yes")
  with pytest.raises(ValueError, match="IPU_ADDONS_XLA must be one of"):
    layers.LayerNormalization()(tf.ones([2, 2]))
