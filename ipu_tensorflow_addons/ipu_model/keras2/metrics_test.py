"""Keras 2.6's metrics. On 2.6 itself, this checks that they are right."""

import numpy as np
import pytest
import tensorflow as tf

from conformance import fixtures
from ipu_tensorflow_addons.compat import KERAS_3
from ipu_tensorflow_addons.testing import marks

keras = tf.keras
X = np.arange(4, dtype=np.float32)[:, None]
QUIET = {"batch_size": 1, "verbose": 0}


def test_evaluate_gives_the_losses_first():
  with fixtures.strategy().scope():
    x = keras.Input(1)
    outputs = [keras.layers.Activation("linear", name=n)(x) for n in "ab"]
    model = keras.Model(x, outputs)
    model.compile("sgd", ["mse", "mse"], {"a": "mae"})
  results = model.evaluate(X, [X + 2, X + 3], **QUIET)
  assert model.metrics_names == ["loss", "a_loss", "b_loss", "a_mae"]
  assert results == pytest.approx([13, 4, 9, 2])


@marks.exhaustive
def test_a_programs_own_metrics():
  class Count(keras.metrics.Metric):
    def __init__(self):
      super().__init__(name="batches")
      self.total = self.add_weight("total", initializer="zeros")

    def update_state(self, y_true, y_pred, sample_weight=None):
      self.total.assign_add(1.0)

    def result(self):
      return self.total

    def reset_states(self):
      self.total.assign(100.0)

  class Probe(keras.layers.Layer):
    def call(self, x):
      self.add_metric(tf.reduce_mean(x), name="probe")
      return x

  with fixtures.strategy(2).scope():
    model = keras.Sequential([Probe(), keras.layers.Dense(1)])
    model.compile("sgd", "mse", metrics=[Count()])
  schedule = keras.callbacks.LearningRateScheduler(lambda epoch: 0.5**epoch)
  logs = model.fit(
    X, X, epochs=2, shuffle=False, callbacks=[schedule], **QUIET
  ).history
  assert (logs["batches"], logs["probe"]) == ([102, 102], [2, 2])
  assert logs["lr"] == [1, 0.5]


def test_a_metrics_plain_variable_is_reset():
  class Total(keras.metrics.Metric):
    def __init__(self):
      super().__init__(name="total")
      self.total = tf.Variable(0.0, trainable=False)

    def update_state(self, value):
      self.total.assign_add(value)

    def result(self):
      return self.total + 0

  class Logged(keras.metrics.Sum):
    def reset_states(self):
      self.was_reset = True
      if KERAS_3:  # Keras 2.6 would call this method again.
        super().reset_states()
      else:
        self.total.assign(0)

  for metric in (Total(), Logged()):
    metric.update_state(3.0)
    metric.reset_states()
    assert float(metric(1.0)) == 1


def test_add_metric_does_not_count_a_metrics_result_again():
  class Probe(keras.layers.Layer):
    def __init__(self):
      super().__init__()
      self.sum = keras.metrics.Sum(name="sum")

    def call(self, x):
      self.add_metric(self.sum(x), name="sum")
      return x

  model = keras.Sequential([keras.Input(1), Probe()])
  model.compile("sgd", "mse")
  assert model.evaluate(X, X, return_dict=True, **QUIET)["sum"] == 6
