"""What a pipeline keeps of each group, and what crosses its stages."""

import numpy as np
import pytest
import tensorflow as tf

from conformance import fixtures
from ipu_tensorflow_addons.testing import arrays, marks

keras = tf.keras


def pipelined(first, steps=4, **options):
  """Returns a pipeline whose loss is what its first layer gives."""
  with fixtures.strategy(2).scope():
    model = keras.Sequential(
      [keras.Input((1,)), first, keras.layers.Activation("linear")]
    )
    model.compile(
      keras.optimizers.SGD(0.0), lambda _, y: y, steps_per_execution=steps
    )
  model.set_pipeline_stage_assignment([0, 1])
  model.set_pipelining_options(4, **options)
  return model


@pytest.mark.parametrize(
  ("averages", "expected"), [(False, [8, 9]), (True, [5, 9])]
)
def test_a_pipelines_metrics_keep_one_batch_of_each_group(averages, expected):
  model = pipelined(
    keras.layers.Activation("linear"), accumulate_outfeed=averages
  )
  x, losses = np.float32([2, 4, 6, 8, 10, 10, 10, 10]), []
  watch = keras.callbacks.LambdaCallback(
    on_test_batch_end=lambda _, logs: losses.append(logs["loss"])
  )
  model.evaluate(x, x, batch_size=1, verbose=0, callbacks=[watch])
  assert losses == expected and model._test_counter.numpy() == 8


def test_a_pipeline_updates_moving_statistics_once_in_a_group(caplog):
  norm, x = (
    keras.layers.BatchNormalization(momentum=0.9),
    np.float32([1, 2, 3, 10]),
  )
  pipelined(norm).fit(x, x, batch_size=1, shuffle=False, verbose=0)
  assert norm.moving_mean.numpy() == pytest.approx([1.0])
  assert caplog.text.count("The moving statistics") == 1


@marks.exhaustive
def test_a_pipeline_draws_new_dropout_for_each_batch():
  class Always(keras.layers.Dropout):
    def call(self, x):
      return super().call(x, training=True)

  assert (
    len(set(pipelined(Always(0.5), 32).predict(np.ones(32), 1).ravel())) == 2
  )


def test_only_a_layers_outputs_cross_a_stage():
  class Smuggler(keras.layers.Layer):
    kept = None

    def call(self, x):
      if self is model.layers[0]:
        Smuggler.kept = x + 1
      return x * Smuggler.kept

    def compute_output_shape(self, shape):
      return shape

  with fixtures.strategy(2).scope():
    model = keras.Sequential([Smuggler(), Smuggler()])
  model.set_pipeline_stage_assignment([0, 1])
  model.compile(steps_per_execution=2)
  with pytest.raises(ValueError, match="Trying to capture the tensor"):
    model.predict(arrays.normal(32, 3), batch_size=2)
