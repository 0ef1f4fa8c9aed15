"""fit, evaluate and predict, against a linear model worked out in NumPy."""

import threading

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from conformance import fixtures
from conformance.fixtures import ipu
from ipu_tensorflow_addons.compat import KERAS_3
from ipu_tensorflow_addons.testing import arrays, marks, properties

keras = tf.keras
X, Y, START = (
  arrays.normal(32, 3),
  arrays.normal(32, 1, seed=1),
  arrays.normal(3, 1, seed=2),
)
RATE = 0.02
QUIET = {"batch_size": 2, "verbose": 0}


def linear(
  ipus, steps=1, optimizer=lambda: keras.optimizers.SGD(RATE), last=None
):
  with fixtures.strategy(ipus).scope():
    dense = keras.layers.Dense(1, use_bias=False)
    model = keras.Sequential(
      [keras.Input((3,)), dense, last or keras.layers.Activation("linear")]
    )
    model.set_weights([START])
    model.compile(
      optimizer(), "mse", metrics=["mae"], steps_per_execution=steps
    )
  return model


def by_hand(replicas, group=1, mean=False, transform=lambda g: g):
  """Returns the last weights, and the losses as [steps, replicas]."""
  w, losses = START.astype(np.float64), []
  shape = (-1, group * replicas, 2)
  for xs, ys in zip(X.reshape(*shape, 3), Y.reshape(*shape, 1)):
    errors = xs @ w - ys
    losses += list((errors**2).mean((1, 2)))
    total = (xs.swapaxes(1, 2) @ errors).sum(0)  # 2 / batch size is 1.
    w = w - RATE * transform(total / group if mean else total)
  return w, np.reshape(losses, (-1, replicas))


def fit(model, **arguments):
  return model.fit(X, Y, shuffle=False, **{**QUIET, **arguments}).history


def check_gradients(replicas, group, method):
  model = linear(replicas, steps=4)
  model.set_gradient_accumulation_options(group, method)
  history = fit(model)
  weights, losses = by_hand(replicas, group, method != "sum")
  np.testing.assert_allclose(model.get_weights()[0], weights, atol=1e-5)
  assert history["loss"] == pytest.approx([losses[:, -1].mean()], rel=1e-4)
  assert model.optimizer.iterations.numpy() == 16 // (replicas * group)


def test_gradients_are_summed_over_two_replicas_and_averaged_over_two_steps():
  check_gradients(replicas=2, group=2, method="MEAN")


@marks.exhaustive
@properties.quick
@given(
  replicas=st.sampled_from([1, 2, 4]),
  group=st.sampled_from([1, 2, 4]),
  method=st.sampled_from(["sum", "MEAN", "running_mean"]),
)
def test_gradients_are_summed_over_replicas_and_combined_over_steps(
  replicas, group, method
):
  check_gradients(replicas, group, method)


def test_clipping_and_transformers_follow_the_sums():
  def quarter(pairs):
    return [(g / 4, v) for g, v in pairs]

  for options, transform in [
    ({"clipvalue": 1.0}, lambda g: g.clip(-1, 1)),
    ({"gradient_transformers": [quarter]}, lambda g: g / 4),
  ]:
    model = linear(
      4, optimizer=lambda o=options: keras.optimizers.SGD(RATE, **o)
    )
    fit(model)
    np.testing.assert_allclose(
      model.get_weights()[0], by_hand(4, transform=transform)[0], atol=1e-5
    )


@marks.exhaustive
@pytest.mark.parametrize(
  "wrap",
  [
    lambda sgd: keras.mixed_precision.LossScaleOptimizer(
      sgd, initial_scale=8.0
    ),
    lambda sgd: keras.mixed_precision.LossScaleOptimizer(
      sgd, dynamic=False, initial_scale=8
    ),
    lambda _: tf.compat.v1.train.GradientDescentOptimizer(RATE),
    lambda sgd: keras.ipu.optimizers.GradientAccumulationOptimizer(sgd, 1),
  ],
)
def test_other_kinds_of_optimizer(wrap):
  model = linear(2, optimizer=lambda: wrap(keras.optimizers.SGD(RATE)))
  fit(model)
  np.testing.assert_allclose(model.get_weights()[0], by_hand(2)[0], atol=1e-5)


@marks.exhaustive
@pytest.mark.parametrize("replicas", [1, 2])
def test_a_loss_scale_that_changes_leaves_the_gradients_alone(replicas):
  model = linear(
    replicas,
    optimizer=lambda: keras.mixed_precision.LossScaleOptimizer(
      keras.optimizers.SGD(RATE), initial_scale=2.0, dynamic_growth_steps=2
    ),
  )
  fit(model)
  np.testing.assert_allclose(
    model.get_weights()[0], by_hand(replicas)[0], atol=1e-5
  )


def test_adam_sums_the_gradients_of_an_id_that_repeats():
  with fixtures.strategy().scope():
    table = keras.layers.Embedding(2, 1, embeddings_initializer="ones")
    model = keras.Sequential([table])
    model.compile(keras.optimizers.Adam(0.25), "mse")
  model.fit(np.zeros((2, 1), np.int32), np.zeros((2, 1, 1)), **QUIET)
  # Adam's first step is its rate, whatever the size of the gradient.
  np.testing.assert_allclose(table.get_weights()[0], [[0.75], [1]], atol=1e-5)


@pytest.mark.parametrize("shape", [(3,), (1, 1, 3)])
def test_a_float16_batch_normalization_keeps_float16_weights(shape):
  with fixtures.strategy().scope():
    norm = keras.layers.BatchNormalization(momentum=0.5, dtype="float16")
    model = keras.Sequential([norm])
    model.compile("sgd", "mse")
  x = X.reshape(32, *shape)
  model.fit(x, x, verbose=0)
  assert {w.dtype.name for w in model.get_weights()} == {"float16"}
  np.testing.assert_allclose(model.get_weights()[2], X.mean(0) / 2, atol=1e-3)


def test_a_subclass_is_built_and_called_as_keras_would():
  class Own(keras.Model):
    def build(self, input_shape):
      self.dense = keras.layers.Dense(3, dtype="float16")

    def call(self, x, training):
      return x + self.dense(x)

  with fixtures.strategy().scope():
    model = Own(dtype="float16")
    model.compile("sgd", "mse")
  assert np.isfinite(fit(model)["loss"]).all()
  assert len(model.get_pipeline_stage_assignment()) == 1


def test_a_pipeline_trains_with_the_same_arithmetic():
  model = linear(4, steps=8)
  model.set_pipeline_stage_assignment([0, 1])
  model.set_pipelining_options(4, accumulate_outfeed=True)
  history = fit(model)
  weights, losses = by_hand(2, 4)
  np.testing.assert_allclose(model.get_weights()[0], weights, atol=1e-5)
  # The metric has kept the first group's last loss, and no other.
  first, second = losses[:, -1].reshape(2, 4)
  expected = (first[-1] + second.mean()) / 2
  assert history["loss"] == pytest.approx([expected], rel=1e-4)


@pytest.mark.parametrize(
  ("method", "reduce"),
  [
    ("list", list),
    pytest.param("none", lambda x: x[-1], marks=marks.exhaustive),
    pytest.param("sum", np.sum, marks=marks.exhaustive),
    pytest.param("mean", np.mean, marks=marks.exhaustive),
  ],
)
def test_metrics_are_by_replica_and_reset(method, reduce):
  model = linear(4, steps=2)
  model.set_replication_options(method)
  errors = (X @ START - Y).reshape(4, 4, 2)
  for _ in range(2):
    loss, mae = model.evaluate(X, Y, **QUIET)
    np.testing.assert_allclose(
      loss, reduce((errors**2).mean((0, 2))), rtol=1e-5
    )
    np.testing.assert_allclose(
      mae, reduce(np.abs(errors).mean((0, 2))), rtol=1e-5
    )


def test_predict_keeps_the_order_and_counts_steps_over_replicas():
  model = linear(2)
  np.testing.assert_allclose(
    model.predict(X, batch_size=2), X @ START, atol=1e-6
  )
  assert model.predict(X, batch_size=2, steps=2).shape == (4, 1)
  with pytest.warns(UserWarning, match="Dropping the last 1 of 3"):
    assert model.predict(X[:6], batch_size=2).shape == (4, 1)


def test_a_layer_exchanges_values_and_gradients_and_enqueues():
  outfeed = ipu.ipu_outfeed_queue.IPUOutfeedQueue()

  class Pooled(keras.layers.Layer):
    def call(self, x):
      outfeed.enqueue(x)
      return ipu.cross_replica_ops.cross_replica_mean(x)

  model = linear(2, last=Pooled())
  history = model.fit(X[:4], Y[:4], shuffle=False, **QUIET).history
  pooled = X[:4].reshape(2, 2, 3).mean(0)
  errors = pooled @ START - Y[:4].reshape(2, 2, 1)
  expected = START - RATE * pooled.T @ errors.sum(0)
  np.testing.assert_allclose(model.get_weights()[0], expected, atol=1e-6)
  assert history["loss"] == pytest.approx([(errors[1] ** 2).mean()], rel=1e-5)
  np.testing.assert_allclose(
    outfeed.dequeue(), (X[:4] @ START).reshape(1, 2, 2, 1), atol=1e-6
  )


@pytest.mark.parametrize("asynchronous", [False, True])
def test_callbacks(asynchronous):
  events, threads = [], set()

  class Watcher(keras.callbacks.Callback):
    def on_train_batch_begin(self, batch, logs=None):
      events.append(batch)

    def on_train_batch_end(self, batch, logs=None):
      events.append(batch)
      threads.add(threading.current_thread())
      self.model.stop_training = len(events) >= 4

  model = linear(2, steps=2)
  model.set_asynchronous_callbacks(asynchronous)
  history = fit(
    model, epochs=3, callbacks=[Watcher()], validation_data=(X, Y), verbose=1
  )
  assert events == ([0, 0, 1, 1, 2, 2, 3, 3] if asynchronous else [0, 1, 2, 3])
  assert (threads != {threading.current_thread()}) or not asynchronous
  assert len(history["val_loss"]) == 1


def test_epochs_carry_on_through_a_dataset_of_float64():
  model = linear(2)
  data = tf.data.Dataset.from_tensor_slices((X.astype(float), Y)).batch(
    2, drop_remainder=True
  )
  model.fit(data, epochs=4, steps_per_epoch=4, verbose=0)
  np.testing.assert_allclose(model.get_weights()[0], by_hand(2)[0], atol=1e-5)


@marks.exhaustive
def test_seeded_runs_repeat_exactly():
  def run(seed):
    tf.random.set_seed(seed)
    model = linear(2, last=keras.layers.Dropout(0.5))
    model.fit(X, Y, epochs=2, validation_split=0.25, **QUIET)
    return model.get_weights()[0].tolist()

  assert run(1) == run(1) != run(2)


def batches(count=16, **options):
  return (
    tf.data.Dataset.from_tensor_slices((X, Y)).batch(2, **options).take(count)
  )


@pytest.mark.parametrize(
  ("steps", "run", "error", "words"),
  [
    (3, fit, ValueError, "must be a divisor of the number of batches"),
    (
      2,
      lambda m: m.set_gradient_accumulation_options(4) or fit(m),
      RuntimeError,
      "is not divisible by",
    ),
    (1, lambda m: fit(m, batch_size=5), ValueError, "has a partial batch"),
    (
      1,
      lambda m: m.fit(batches()),
      ValueError,
      "not fully defined.*drop_remainder=True",
    ),
    (
      1,
      lambda m: m.fit(iter([(X, Y)])),
      ValueError,
      "not compatible with the IPU's requirement",
    ),
    (
      1,
      lambda m: m.fit(batches(drop_remainder=True).repeat()),
      ValueError,
      "Could not infer the size",
    ),
    (
      1,
      lambda m: fit(m, steps_per_epoch=18),
      ValueError,
      "does not have enough data",
    ),
    (
      1,
      lambda m: fit(m, batch_size=32),
      ValueError,
      "Make sure the dataset contains at least",
    ),
    (
      1,
      lambda m: m.compile("sgd", "mse", run_eagerly=True) or fit(m),
      RuntimeError,
      "cannot run eagerly",
    ),
    (
      1,
      lambda m: m.set_gradient_accumulation_options(0),
      ValueError,
      "positive integer",
    ),
    (
      1,
      lambda m: m.set_gradient_accumulation_options(2, "max"),
      ValueError,
      "Cannot parse",
    ),
    (
      1,
      lambda m: m.set_gradient_accumulation_options(opt=1),
      ValueError,
      "Found `opt`",
    ),
    (
      1,
      lambda m: m.set_infeed_queue_options(dataset=1),
      ValueError,
      "Found `dataset`",
    ),
  ],
)
def test_refusals(steps, run, error, words):
  with pytest.raises(error, match=words):
    run(linear(2, steps))


def test_refused_overrides():
  class Own(keras.Sequential):
    def train_step(self, data):
      return {}

  class Minimizer(keras.optimizers.SGD):
    def minimize(self, *args, **kwargs):
      return super().minimize(*args, **kwargs)

  with fixtures.strategy().scope():
    model = Own([keras.layers.Dense(1)])
  model.compile("sgd", "mse")
  with pytest.raises(RuntimeError, match="has been overridden"):
    fit(model)
  model = linear(1, 2, Minimizer)
  model.set_gradient_accumulation_options(2)
  with pytest.raises(ValueError, match="must not override"):
    fit(model)


def test_a_model_made_outside_the_scope_is_stock():
  model = keras.Sequential([keras.layers.Dense(1)])
  assert not hasattr(model, "set_pipelining_options")
  assert model.predict(X[:5], batch_size=2, verbose=0).shape == (5, 1)


def test_fit_trains_what_was_trainable_at_compile():
  model = linear(1)
  model.layers[0].trainable = False
  fit(model)
  np.testing.assert_allclose(model.get_weights()[0], by_hand(1)[0], atol=1e-5)
  assert not model.layers[0].trainable


def test_each_execution_writes_summaries(tmp_path):
  with tf.summary.create_file_writer(str(tmp_path)).as_default() as writer:
    fit(linear(4, steps=2))
    tf.summary.flush(writer)
  (path,) = tmp_path.iterdir()
  events = tf.compat.v1.train.summary_iterator(str(path))
  tags = [(e.step, value.tag) for e in events for value in e.summary.value]
  assert tags == [
    (step, f"batch_{name}") for step in (1, 3) for name in ("loss", "mae")
  ]


def test_labels_of_rank_1_are_columns_to_a_loss():
  class Squared(keras.losses.Loss):
    def call(self, labels, predictions):
      return tf.reduce_mean((labels - predictions) ** 2, -1)

  model, labels = linear(1), (X @ START).ravel()
  model.compile("sgd", Squared())
  history = model.fit(X, labels, sample_weight=np.ones(32), **QUIET).history
  assert history["loss"] == pytest.approx([0], abs=1e-9)


@pytest.mark.skipif(KERAS_3, reason="Keras 3 never converts a loss")
def test_a_loss_can_branch_on_a_tensor():
  def capped(labels, predictions):
    loss = tf.reduce_sum((labels - predictions) ** 2)
    if loss > 0:
      loss = 0 * loss + 7
    return loss

  capped.__module__ = "__main__"  # AutoGraph keeps out of the model's package.
  model = linear(1)
  model.compile("sgd", capped)
  assert fit(model)["loss"] == [7]
