"""Each optimizer's steps, in every mode of execution and dtype."""

import functools

import numpy as np
import pytest
import tensorflow as tf

from conformance import suites, table
from ipu_tensorflow_addons.testing import arrays, device, marks

pytestmark = pytest.mark.parametrize("case", table.OPTIMIZERS, ids=str)

START = arrays.normal(4, 3)
# Shrinking gradients tell AMSGrad from Adam.
GRADIENTS = [arrays.normal(4, 3, seed=step) * 2 / step for step in range(1, 5)]

MODES = {
  "eager": lambda step: step,
  "graph": tf.function,
  "xla": functools.partial(tf.function, jit_compile=True),
  "device": lambda step: functools.partial(device.run, step),
}


def train(case, mode, dtype, gradients, as_gradient=tf.identity):
  with (
    device.strategy() if mode == "device" else tf.distribute.get_strategy()
  ).scope():
    weight, optimizer = tf.Variable(START.astype(dtype)), case.make()

  def step(gradient):
    optimizer.apply_gradients([(as_gradient(gradient), weight)])
    return gradient

  run = MODES[mode](step)
  for gradient in gradients:
    run(tf.constant(gradient.astype(dtype)))
  assert int(optimizer.iterations.numpy()) == len(gradients)
  return weight.numpy()


@suites.each("mode", MODES, quick=["device"])
@pytest.mark.parametrize(
  ("dtype", "tolerance"), [("float32", 1e-6), ("float16", 4e-3)]
)
def test_steps(case, mode, dtype, tolerance):
  result = train(case, mode, dtype, GRADIENTS)
  np.testing.assert_allclose(
    result, case.reference(START, GRADIENTS), atol=tolerance
  )


@suites.each("mode", ["eager", "xla"], quick=["eager"])
def test_a_sparse_gradient_counts_as_its_dense_sum(case, mode):
  indices = [2, 0, 2, 2]
  sums = [np.eye(4)[indices].T @ rows for rows in GRADIENTS]

  def sparse(rows):
    return tf.IndexedSlices(
      rows, tf.constant(indices), tf.constant(START.shape)
    )

  result = train(case, mode, "float32", GRADIENTS, sparse)
  np.testing.assert_allclose(result, case.reference(START, sums), atol=2e-6)


@suites.each("policy", ["float32", "mixed_float16"], quick=["float32"])
def test_fit(case, policy):
  inputs = tf.keras.Input((4,))
  dense = tf.keras.layers.Dense(3, use_bias=False, dtype=policy)
  model = tf.keras.Model(inputs, dense(inputs))
  model.set_weights([START])
  optimizer = case.make()
  if policy == "mixed_float16":
    optimizer = tf.keras.mixed_precision.LossScaleOptimizer(
      optimizer, initial_scale=4.0
    )
  # With these inputs and this loss, each batch's targets are its gradient.
  model.compile(
    optimizer, lambda y, out: 4 * tf.reduce_sum(y * tf.cast(out, y.dtype), -1)
  )
  x = np.tile(np.eye(4, dtype=np.float32), (len(GRADIENTS), 1))
  model.fit(
    x, np.concatenate(GRADIENTS), batch_size=4, shuffle=False, verbose=0
  )
  np.testing.assert_allclose(
    model.get_weights()[0],
    case.reference(START, GRADIENTS),
    atol=1e-6 if policy == "float32" else 4e-3,
  )


def test_a_checkpoint_resumes_training(case, tmp_path):
  def fresh():
    return tf.train.Checkpoint(weight=tf.Variable(START), optimizer=case.make())

  def advance(state, gradients):
    for gradient in gradients:
      state.optimizer.apply_gradients([(tf.constant(gradient), state.weight)])

  first, second = fresh(), fresh()
  advance(first, GRADIENTS[:2])
  second.read(first.write(str(tmp_path / "state")))
  advance(second, GRADIENTS[2:])
  np.testing.assert_allclose(
    second.weight, case.reference(START, GRADIENTS), atol=1e-6
  )


@marks.exhaustive
def test_a_saved_model_resumes_training(case, tmp_path):
  state = tf.train.Checkpoint(weight=tf.Variable(START), optimizer=case.make())

  @tf.function(input_signature=[tf.TensorSpec(START.shape)])
  def step(gradient):
    state.optimizer.apply_gradients([(gradient, state.weight)])

  state.step = step
  for gradient in GRADIENTS[:2]:
    step(gradient)
  tf.saved_model.save(state, str(tmp_path))
  loaded = tf.saved_model.load(str(tmp_path))
  for gradient in GRADIENTS[2:]:
    loaded.step(gradient)
  np.testing.assert_allclose(
    loaded.weight, case.reference(START, GRADIENTS), atol=1e-6
  )
