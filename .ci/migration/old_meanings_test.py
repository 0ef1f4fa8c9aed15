"""Layers that take Keras 2's weights compute as they did there, and stay so."""

import copy
import pickle
import subprocess
import sys

import keras
import numpy as np
import old_models
import pytest
import tensorflow as tf
from checkout import ROOT
from predictions import arrays, assert_computes, assert_resumes

from ipu_tensorflow_addons import migration
from ipu_tensorflow_addons.compat.checkpoints import layer_parts
from ipu_tensorflow_addons.compat.keras2 import adaptation, changes


@pytest.mark.parametrize("name", ["masked_statistics", "subclassed"])
@pytest.mark.parametrize("file", ["checkpoints", "loop", "weights.h5"])
def test_a_built_model_computes_as_the_keras_that_trained_it(
  old_files, name, file, tmp_path
):
  folder, make = old_files / "ours" / name, getattr(old_models, name)
  model, (inputs,) = make(old_models.OURS)
  model.predict(inputs)
  with pytest.warns(UserWarning, match="Keras 2 trained these weights"):
    migration.load_weights(model, folder / file)
  (expected,) = arrays(folder / "predicted.npz")
  np.testing.assert_allclose(model.predict(inputs), expected, 2e-5, 2e-5)
  model.save_weights(tmp_path / "new.weights.h5")
  tf.train.Checkpoint(model).write(tmp_path / "new")
  assert_resumes(model, folder)
  for path in ("new.weights.h5", "new"):
    again, _ = make(old_models.OURS)
    migration.load_weights(again, tmp_path / path)
    assert_computes(again, folder, "predicted")


@pytest.mark.parametrize("name", ["masked_statistics", "subclassed", "product"])
def test_functions_that_were_traced_before_a_load_follow_it(old_files, name):
  folder = old_files / "ours" / name
  model, (inputs,) = getattr(old_models, name)(old_models.OURS)
  inner = tf.function(lambda x: model(x))
  outer_model = keras.Sequential([model])
  functions = [inner, tf.function(lambda x: inner(x)), outer_model.predict]
  bystander = tf.function(lambda x: x * x).get_concrete_function(inputs)
  held = inner.get_concrete_function(inputs)
  batches = tf.data.Dataset.from_tensors(inputs)
  mapped = batches.map(lambda x: model(x)).prefetch(1)
  for function in functions:
    function(inputs)
  migration.load_weights(model, folder / "checkpoints")
  (expected,) = arrays(folder / "predicted.npz")
  for function in (*functions, inner.get_concrete_function(inputs)):
    np.testing.assert_allclose(function(inputs), expected, 2e-5, 2e-5)
  with pytest.raises(RuntimeError, match="get_concrete_function again"):
    held(inputs)
  with pytest.raises(RuntimeError, match="make its dataset"):
    iter(mapped)
  assert len(list(batches.map(lambda x: x + 1))) == 1
  np.testing.assert_array_equal(bystander(inputs), inputs**2)


class Gate(keras.layers.Layer):
  """It defines equality, and so has no hash."""

  def __init__(self):
    super().__init__()
    self.parts = [keras.layers.Dense(1, kernel_initializer="ones")]

  def __eq__(self, other):
    return isinstance(other, Gate)

  def build(self, shape):
    self.parts[0].build(shape)

  def call(self, x):
    return keras.activations.hard_sigmoid(self.parts[0](x))


def test_a_layer_needs_no_hash():
  gate, x = Gate(), tf.constant([[2.0]])
  np.testing.assert_allclose(tf.function(lambda x: gate(x))(x), 5 / 6, 1e-6)
  assert "parts" in layer_parts.children(gate, {})


def test_a_call_that_is_a_function_itself_follows_a_load():
  class Traced(keras.layers.Layer):
    @tf.function
    def call(self, x):
      return keras.activations.hard_sigmoid(x)

  layer, x = Traced(), tf.constant([[2.0]])
  np.testing.assert_allclose(layer(x), 5 / 6, 1e-6)
  adaptation.adapt(layer, 6, False)
  np.testing.assert_allclose(layer(x), 0.9, 1e-6)


class Coder(keras.Model):
  def call(self, x):
    return keras.activations.hard_sigmoid(x)

  def decode(self, x):
    return keras.activations.hard_sigmoid(x)


@pytest.mark.parametrize("wrap", [lambda method: method, tf.function])
def test_so_does_a_method_that_is_called_without_keras(wrap):
  coder, x = Coder(), tf.constant([[2.0]])
  dense = keras.layers.Dense(1, "hard_sigmoid", kernel_initializer="ones")
  dense.build(x.shape)
  methods = list(map(wrap, [coder.call, coder.decode, dense.call]))
  np.testing.assert_allclose([f(x) for f in methods], 5 / 6, 1e-6)
  for layer in (coder, dense):
    adaptation.adapt(layer, 6, False)
  np.testing.assert_allclose([f(x) for f in methods], 0.9, 1e-6)
  np.testing.assert_allclose(Coder().decode(x), 5 / 6, 1e-6)


def test_a_callback_is_no_part_of_the_model():
  coder, seen = Coder(), []
  adaptation.adapt(coder, 6, False)
  callback = keras.callbacks.LambdaCallback(
    on_predict_end=lambda _: seen.append(keras.activations.hard_sigmoid(2.0))
  )
  predicted = coder.predict(np.float32([[2]]), callbacks=[callback])
  np.testing.assert_allclose([predicted.item(), *seen], [0.9, 5 / 6], 1e-6)


BEFORE_THE_IMPORT = """
import sys, keras, numpy as np, tensorflow as tf
dense = keras.layers.Dense(1, "hard_sigmoid")
model = keras.Sequential([keras.Input((1,)), dense])
model.set_weights([np.ones((1, 1)), np.zeros(1)])
x = np.float32([[2]])
functions = [model.predict, tf.function(lambda x: model(x))]
np.testing.assert_allclose([f(x) for f in functions], 5 / 6, 1e-6)
from ipu_tensorflow_addons.compat.keras2 import adaptation
import ipu_tensorflow_addons.migration
adaptation.adapt(model, 6, False)
np.testing.assert_allclose([f(x) for f in functions], 0.9, 1e-6)
"""


def test_so_do_those_from_before_the_package_was_imported():
  subprocess.run(
    [sys.executable, "-c", BEFORE_THE_IMPORT], cwd=ROOT, check=True
  )


@pytest.mark.parametrize("name", ["masked_statistics", "subclassed", "product"])
def test_a_list_of_weights_keeps_the_meaning(old_files, name):
  folder, make = old_files / "ours" / name, getattr(old_models, name)
  (old, _), (same, _), (inner, _) = (make(old_models.OURS) for _ in range(3))
  migration.load_weights(old, folder / "checkpoints")
  other = keras.Sequential([inner, keras.layers.Dropout(0.5)])
  other(old_models.IDS)
  for model in (same, other):
    model.set_weights(old.get_weights())
    assert_computes(model, folder, "predicted")
  assert b"ipu_tensorflow_addons" not in pickle.dumps(old.get_weights())


@pytest.mark.parametrize(
  "handle",
  [
    list,
    keras.tree.flatten,
    lambda weights: tf.nest.map_structure(np.asarray, weights),
    lambda weights: [np.copy(weights[0]), *weights[1:]],
  ],
)
def test_it_is_a_plain_list_whose_arrays_keep_the_meaning(old_files, handle):
  folder = old_files / "ours/masked_statistics"
  old, new = (old_models.masked_statistics(old_models.OURS)[0] for _ in "ab")
  migration.load_weights(old, folder / "checkpoints")
  new.set_weights(handle(old.get_weights()))
  assert_computes(new, folder, "predicted")


def test_weights_that_are_copied_layer_by_layer_keep_it_too(old_files):
  folder = old_files / "ours/masked_statistics"
  old, new = (old_models.masked_statistics(old_models.OURS)[0] for _ in "ab")
  migration.load_weights(old, folder / "checkpoints")
  for source, target in zip(old.layers, new.layers):
    target.set_weights(source.get_weights())
  assert_computes(new, folder, "predicted")


def test_a_stock_copy_stays_stock_when_it_takes_the_old_weights():
  layers = keras.layers
  old = keras.Sequential(
    [
      keras.Input((5,), dtype="int32"),
      layers.Embedding(10, 4, mask_zero=True),
      layers.Rescaling(2.0),
      layers.GlobalAveragePooling1D(),
    ]
  )
  adaptation.adapt(old, 6, has_masks=True)
  stock = migration.to_stock(old)
  old.set_weights([2 * weight for weight in old.get_weights()])
  stock.set_weights(old.get_weights())
  ids = old_models.IDS
  np.testing.assert_allclose(stock(ids), old(ids), 1e-6, 1e-6)
  assert "ipu_tensorflow_addons" not in stock.to_json()


def from_json(model):
  return keras.models.model_from_json(model.to_json())


@pytest.mark.parametrize("name", ["masked", "masked_statistics"])
@pytest.mark.parametrize(
  "copy_of", [keras.models.clone_model, from_json, copy.deepcopy]
)
def test_a_copy_and_its_weights_keep_the_meaning(
  old_files, name, copy_of, tmp_path
):
  folder, make = old_files / "ours" / name, getattr(old_models, name)
  model, inputs = make(old_models.OURS)
  migration.load_weights(model, folder / "checkpoints", hand_on_masks=True)
  second = copy_of(model)
  second.set_weights(model.get_weights())
  assert_computes(second, folder, "predicted")
  second.save_weights(tmp_path / "new.weights.h5")
  tf.train.Checkpoint(second).write(tmp_path / "new")
  (third, _), (fourth, _) = make(old_models.OURS), make(old_models.OURS)
  third.load_weights(tmp_path / "new.weights.h5")
  assert_computes(third, folder, "predicted")
  fourth.predict(old_models.arranged(fourth, inputs))
  tf.train.Checkpoint(fourth).read(tmp_path / "new").expect_partial()
  (expected,) = arrays(folder / "predicted.npz")
  actual = fourth.predict(old_models.arranged(fourth, inputs))
  np.testing.assert_allclose(actual, expected, 2e-5, 2e-5)


@pytest.mark.parametrize(
  "clone_model",
  [keras.models.clone_model, keras.src.models.cloning.clone_model],
  ids=["patched", "imported before"],
)
def test_a_clone_of_a_users_layer_keeps_the_meaning(old_files, clone_model):
  whole, _ = old_models.subclassed(old_models.OURS)
  migration.load_weights(whole, old_files / "ours/subclassed/checkpoints")
  model = keras.Sequential([keras.Input((5, 4)), whole.block])
  clone = clone_model(model)
  clone.set_weights(model.get_weights())
  x = np.random.default_rng(0).normal(size=(3, 5, 4))
  np.testing.assert_array_equal(clone(x), model(x))


@pytest.mark.parametrize("rescaling", [(np.float32([1, 2]), 0), (0.2, -3)])
def test_a_users_own_pipeline_is_not_taken_for_keras_2s(rescaling):
  layers = keras.layers
  clip = layers.Pipeline([layers.Rescaling(*rescaling), layers.ReLU(1.0)])
  model = keras.Sequential([keras.Input((2,)), layers.Dense(2, clip)])
  assert not any(changes.marks_in(model))


def test_the_functions_in_a_call_are_keras_2s_inside_another_model(old_files):
  folder = old_files / "ours/product"
  model, _ = old_models.product(old_models.OURS)
  migration.load_weights(model, folder / "checkpoints")
  assert_computes(keras.Sequential([model]), folder, "predicted")


@pytest.mark.parametrize("file", ["new.weights.h5", "new.keras", "new.h5"])
def test_a_new_head_on_an_old_model_keeps_each_meaning(
  old_files, file, tmp_path
):
  def with_a_head():
    base, _ = old_models.masked_statistics(old_models.OURS)
    head = keras.layers.Dense(2, "hard_sigmoid")
    return keras.Model(base.inputs[0], head(base.outputs[0])), base

  (first, base), (second, _) = with_a_head(), with_a_head()
  migration.load_weights(base, old_files / "ours/masked_statistics/weights.h5")
  (first.save_weights if "weights" in file else first.save)(tmp_path / file)
  migration.load_weights(second, tmp_path / file)
  np.testing.assert_array_equal(second(old_models.IDS), first(old_models.IDS))
  assert second.layers[-1].activation is keras.activations.hard_sigmoid
  third, _ = with_a_head()
  with pytest.raises(ValueError, match="one layer at a time"):
    keras.Sequential([keras.Input((5,)), third]).set_weights(
      first.get_weights()
    )
  third.set_weights(first.get_weights())
  np.testing.assert_array_equal(third(old_models.IDS), first(old_models.IDS))


def read(model, path):
  tf.train.Checkpoint(model).read(path).assert_consumed()


@pytest.mark.parametrize(
  ("file", "load"),
  [
    ("last", read),
    ("last", migration.load_weights),
    ("new.weights.h5", migration.load_weights),
    ("new.keras", migration.load_weights),
  ],
)
def test_weights_that_keras_3_trained_get_its_layers(
  old_files, file, load, tmp_path
):
  old, (inputs,) = old_models.masked_statistics(old_models.OURS)
  path = tmp_path / file
  if file == "last":
    tf.train.Checkpoint(old).write(path)
  else:
    (old.save if path.suffix == ".keras" else old.save_weights)(path)
  new, _ = old_models.masked_statistics(old_models.OURS)
  migration.load_weights(new, old_files / "ours/masked_statistics/weights.h5")
  load(new, path)
  np.testing.assert_array_equal(new(inputs), old(inputs))
