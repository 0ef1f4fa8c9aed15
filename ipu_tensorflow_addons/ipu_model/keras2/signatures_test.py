"""Holds Keras 3, and Keras 2.6, to a record of Keras 2.6's interface."""

import inspect
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from conformance import fixtures  # noqa: F401
from ipu_tensorflow_addons.compat import KERAS_3, patching

keras = tf.keras
LINES = Path(__file__).with_suffix(".txt").read_text().splitlines()
RECORD = {name: rest for name, *rest in map(str.split, LINES[1:])}
IS_2_6 = tf.__version__.startswith("2.6.")
on_keras_3 = pytest.mark.skipif(not KERAS_3, reason="It is about Keras 3.")

SET_BY_THE_CONSTRUCTOR = [
  "layers.Layer.activity_regularizer",
  "layers.Layer.name",
  "optimizers.Adam.clipnorm",
  "optimizers.Adam.clipvalue",
  "optimizers.Adam.global_clipnorm",
]
# Programs override these, and Keras calls them by position.
HOOKS = ("call", "compute_mask", "compute_output_shape")
# These have patches of their own, which other tests cover.
PATCHED_APART = [
  "Input",
  "layers.Input",
  "Model.compile",
  "Model.load_weights",
  "Model.save",
  "Model.save_weights",
  "layers.Layer.add_metric",
  "layers.Layer.add_weight",
  "mixed_precision.LossScaleOptimizer",
  "models.load_model",
  "models.save_model",
  "optimizers.Adam.apply_gradients",
  "optimizers.Optimizer",
  "utils.to_categorical",
]


def find(name):
  return patching.resolve(f"keras.{name}")


def parameters(value):
  signature = inspect.signature(
    value.__init__ if inspect.isclass(value) else value
  )
  return [
    name
    for name, x in signature.parameters.items()
    if name != "self" and x.kind not in (x.VAR_POSITIONAL, x.VAR_KEYWORD)
  ]


@pytest.mark.skipif(not IS_2_6, reason="It needs 2.6.")
def test_the_record_is_true():
  assert len(RECORD) > 600
  for name, recorded in RECORD.items():
    assert not recorded or parameters(find(name)) == recorded, name


@on_keras_3
def test_every_name_and_argument_is_accepted_or_refused_by_name():
  from ipu_tensorflow_addons.ipu_model.keras2 import refusals, signatures

  tables = {id(find(name)): row for name, row in signatures.TABLE.items()}
  refused = " ".join([*refusals.NAMES.values(), *refusals.ATTRIBUTES.values()])
  problems = []
  for name, old in RECORD.items():
    if name in (*SET_BY_THE_CONSTRUCTOR, "optimizers.Adam.get_slot_names"):
      continue
    value, last = find(name), name.rpartition(".")[2]
    if not old or name in PATCHED_APART or last in (*HOOKS, *refused.split()):
      continue
    if last.endswith("_generator"):  # They pass their keywords on.
      continue
    row, new = tables.get(id(value), signatures.Signature()), parameters(value)
    kept = [row.renamed.get(x, x) for x in old]
    kept = [x for x in kept if x not in (*row.ignored.split(), *row.refused)]
    if row.order.split() != old and (row.order or kept != new[: len(kept)]):
      problems.append((name, old, new))
  assert not problems


@on_keras_3
@pytest.mark.parametrize(
  "use, name",
  [
    (lambda: keras.layers.LSTM(1, time_major=True), "time_major"),
    (lambda: keras.layers.LocallyConnected1D(1, 1), "LocallyConnected1D"),
    (lambda: keras.optimizers.SGD().get_slot, "get_slot"),
  ],
)
def test_a_refusal_points_to_tf_keras(use, name):
  with pytest.raises(
    (NotImplementedError, AttributeError), match=f"{name}.*tf_keras"
  ):
    use()


@pytest.mark.skipif(not KERAS_3 and not IS_2_6, reason="It has its own order.")
def test_arguments_have_keras_2s_order_and_names():
  assert keras.Sequential([], "first").name == "first"
  assert keras.layers.Layer(False, "second", dynamic=False).name == "second"
  loss = keras.losses.SparseCategoricalCrossentropy(True, "sum")
  assert float(loss(np.arange(2), np.zeros((2, 2)))) == pytest.approx(
    2 * np.log(2)
  )
  assert keras.activations.relu(tf.constant(-2.0), alpha=0.5) == -1
  assert keras.utils.to_categorical([1]).dtype == np.float32


def test_a_subclass_a_period_and_workers(tmp_path):
  class Doubler(keras.Model):
    def __init__(self):
      super().__init__(self)
      self.dense = keras.layers.Dense(1)

    def call(self, x, training=None):
      return keras.backend.in_train_phase(self.dense(x), lambda: 2 * x)

  model, x = Doubler(), np.ones((2, 1), np.float32)
  model.compile("sgd", "mse")
  saver = keras.callbacks.ModelCheckpoint(
    str(tmp_path / "{epoch}.h5"), save_weights_only=True, period=2
  )
  model.fit(x, x, epochs=5, verbose=0, callbacks=[saver], workers=1)
  assert sorted(path.name for path in tmp_path.iterdir()) == ["2.h5", "4.h5"]
  assert model(x)[0] == 2 and model(x, training=True)[0] == model.dense(x)[0]


def test_the_attributes_of_layers_weights_and_optimizers():
  from keras.optimizer_v2.optimizer_v2 import OptimizerV2
  from tensorflow.python.keras.datasets import mnist

  layer = keras.layers.Dense(2, dtype="float16")
  y = layer(keras.Input((3,)))
  assert (layer.input_shape, layer.output_shape) == ((None, 3), (None, 2))
  assert layer.get_output_at(0) is y
  assert (
    layer.bias.dtype.size == 2 and layer.bias.dtype.base_dtype == tf.float16
  )
  with tf.GradientTape(watch_accessed_variables=False) as tape:
    tape.watch([layer.bias])
    total = tf.reduce_sum(3 * layer.bias)
  assert list(tape.gradient(total, layer.bias)) == [3, 3]
  assert isinstance(keras.optimizers.SGD(), OptimizerV2)
  assert callable(mnist.load_data)


def test_functions_with_new_signatures_are_saved_by_their_names(tmp_path):
  relu = keras.activations.relu
  model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(2, relu)])
  model.compile("sgd", keras.losses.sparse_categorical_crossentropy)
  model.save(str(tmp_path / "model.keras"))
  loaded = keras.models.load_model(str(tmp_path / "model.keras"))
  assert loaded.layers[0].activation is relu
  assert loaded.loss.__name__ == "sparse_categorical_crossentropy"
