"""The table in each form of the kernels, and the native ones' hard cases."""

import numpy as np
import pytest
import tensorflow as tf

from conformance import derivatives, suites, table
from conformance.case import assert_all_close, is_float
from ipu_tensorflow_addons._support import isolation
from ipu_tensorflow_addons.backends.native import library
from ipu_tensorflow_addons.compat import KERAS_3
from ipu_tensorflow_addons.keras import layers, optimizers
from ipu_tensorflow_addons.testing import (
  arrays,
  check_gradients,
  marks,
)
from ipu_tensorflow_addons.testing.reference import optimizers as rules

needs_library = pytest.mark.skipif(
  isinstance(library.load(), str), reason=f"Here {library.load()}."
)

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


def native_operations(function, *arguments):
  graph = tf.function(function).get_concrete_function(*arguments).graph
  return sum(op.type.startswith("IpuAddons") for op in graph.get_operations())


@pytest.fixture(params=["plain", *library.INSTRUCTIONS])
def is_native(request, monkeypatch):
  monkeypatch.setenv("IPU_ADDONS_KERNELS", request.param)
  if request.param not in library.describe():
    pytest.skip(f"Here the kernels are {library.describe()}.")
  return request.param != "plain"


@suites.each("case", CASES.values(), quick=["PopnnGRU", "LayerNormalization"])
def test_values_and_gradients(case, is_native):
  layer = case.built()
  compute = case.with_gradients(layer)
  has_kernel = case.arguments.get("activation") != "softmax"
  count = native_operations(compute, *case.tensors)
  assert count == (2 if is_native and has_kernel else 0)
  outputs, _ = tf.function(compute)(*case.tensors)
  assert_all_close(outputs, case.expected(layer.get_weights(), case.inputs))
  loss = derivatives.loss_of(case, layer)
  slope = derivatives.reverse_slope(loss, layer, case.tensors)
  derivatives.assert_is_the_slope(slope, case, layer)


@pytest.mark.parametrize("case", table.OPTIMIZERS, ids=str)
def test_steps(case, is_native):
  start, *gradients = (arrays.normal(5, 7, seed=seed) for seed in range(4))
  weight, optimizer = tf.Variable(start), case.make()
  before = weight.read_value()
  for gradient in gradients:
    optimizer.apply_gradients([(tf.constant(gradient), weight)])
  assert_all_close(weight, case.reference(start, gradients))
  np.testing.assert_array_equal(before, start)


def test_an_unknown_setting_is_refused(monkeypatch):
  monkeypatch.setenv("IPU_ADDONS_KERNELS", "yes")
  with pytest.raises(ValueError, match="IPU_ADDONS_KERNELS must be one of"):
    layers.LayerNormalization()(tf.ones([2, 2]))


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


def test_a_wide_layer_norm_that_starts_with_an_outlier(is_native):
  x = np.maximum(arrays.normal(1, 800_000), 0)
  x[0, 0] = 300
  wide = np.float64(x)
  expected = (wide - wide.mean()) / np.sqrt(wide.var() + 1e-3)
  y = layers.LayerNormalization(epsilon=1e-3)(x)
  np.testing.assert_allclose(y, expected, 1e-3, 1e-3)


def test_a_rate_that_is_a_vector_of_one():
  weight = tf.Variable([1.0, 1.0])
  optimizer = optimizers.LAMBIpuOptimizer(lambda: tf.constant([0.25]))
  optimizer.apply_gradients([(tf.ones(2), weight)])
  np.testing.assert_allclose(weight, [0.75, 0.75], 1e-4)


@needs_library
def test_a_kernel_is_not_stateful():
  layer = tf.function(layers.LayerNormalization())
  graph = layer.get_concrete_function(tf.ones([2, 2])).graph
  kernels = [x for x in graph.get_operations() if x.type == "IpuAddonsKernel"]
  assert [op.op_def.is_stateful for op in kernels] == [False]


@marks.exhaustive
def test_a_mapped_dataset_is_saved(tmp_path):
  layer, x = (
    layers.LayerNormalization(center=False, scale=False),
    arrays.normal(2, 3),
  )
  expected, module = layer(x), tf.Module()
  module.dataset = tf.data.Dataset.from_tensors(x).map(lambda x: layer(x))
  tf.saved_model.save(module, str(tmp_path))
  assert b"IpuAddons" not in (tmp_path / "saved_model.pb").read_bytes()
  assert_all_close(next(iter(module.dataset)), expected)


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
@needs_library
def test_sizes_that_are_unknown():
  eager, traced = ctc_step(sequence_model())
  operations = traced.get_concrete_function().graph.get_operations()
  assert sum(op.type == "IpuAddonsKernel" for op in operations) == 6
  x, labels = arrays.normal(9, 17, 3), np.ones((9, 4), np.int32)
  with library.plain_forms():
    expected = eager(x, labels)
  assert_all_close(traced(x, labels), expected, 1e-4)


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


@pytest.mark.skipif(not KERAS_3, reason="This XLA may lack `boolean_mask`.")
def test_a_size_that_depends_on_data_inside_a_compiled_function():
  layer, x = layers.LayerNormalization(), tf.constant(arrays.normal(5, 3))

  def of_some(x):
    return layer(tf.boolean_mask(x, x[:, 0] > 0))

  wanted = of_some(x)
  assert_all_close(tf.function(of_some, jit_compile=True)(x), wanted)


@marks.exhaustive
@each_kernel
@needs_library
def test_forward_mode_of_a_function_that_has_native_operations(case):
  layer = case.built()
  loss = tf.function(derivatives.loss_of(case, layer))
  graph = loss.get_concrete_function(*case.tensors).graph
  assert any(op.type == "IpuAddonsKernel" for op in graph.get_operations())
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
def test_a_compiled_function_calls_a_step_that_was_traced_before(
  optimizer, reference
):
  shapes = [(3,)] * 9 + [(2, 2)]
  starts, *steps = (
    [arrays.normal(*s, seed=20 * step + n) for n, s in enumerate(shapes)]
    for step in range(4)
  )

  def train():
    weights, rule = list(map(tf.Variable, starts)), optimizer()

    def step(gradients):
      rule.apply_gradients(zip(gradients, weights))

    traced = tf.function(step)

    @tf.function(jit_compile=True)
    def compiled(gradients):
      traced(gradients)

    for function, gradients in zip((traced, compiled, traced), steps):
      function(gradients)
    return [weight.numpy() for weight in weights]

  expected = [reference(w, g) for w, *g in zip(starts, *steps)]
  assert_all_close(train(), expected)


@marks.exhaustive
def test_weight_decay_that_is_turned_on_after_tracing():
  start, gradient = arrays.normal(4, 3), arrays.normal(4, 3, seed=1)
  weight, optimizer = tf.Variable(start), optimizers.LAMBIpuOptimizer(0.0)

  @tf.function
  def step():
    optimizer.apply_gradients([(gradient, weight)])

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
        rule._create_all_weights([weight])
      rule.apply_gradients([(tf.ones(1), weight)])
      weights.append(float(weight[0]))
  return weights


@marks.exhaustive
def test_a_weight_on_another_device():
  with isolation.Worker(600) as process:
    process.call("builtins", "exec", TWO_CPUS, {})
    weights = process.call("conformance.native_test", "steps_on_another_device")
  np.testing.assert_allclose(weights, [0.75] * 4, rtol=1e-4)


def test_a_subclass_sees_its_variable_updated():
  class Clipped(optimizers.LAMBIpuOptimizer):
    def _resource_apply_dense(self, grad, var, apply_state=None):
      super()._resource_apply_dense(grad, var, apply_state)
      return var.assign(tf.maximum(var, 1.0))

  weight, optimizer = tf.Variable([1.0]), Clipped(0.5)
  optimizer.apply_gradients([(tf.ones(1), weight)])
  assert weight.numpy() == [1.0]
