import numpy as np
import pytest
import tensorflow as tf

from conformance import users_layers
from ipu_tensorflow_addons import testing
from ipu_tensorflow_addons.compat import KERAS_3
from ipu_tensorflow_addons.keras import optimizers
from ipu_tensorflow_addons.testing import marks
from ipu_tensorflow_addons.testing.arrays import normal
from ipu_tensorflow_addons.testing.checks import serialization

X = normal(4, 3)
stock = tf.keras.layers
# Later releases save custom gradients in a SavedModel unless told not to.
LOSES_GRADIENTS = tf.__version__.startswith("2.6.")


@pytest.fixture(scope="module")
def check():
  with serialization.new_process() as process:
    yield lambda model, inputs=X, formats=None, **options: serialization.Trial(
      model, inputs, **options
    ).check(process, formats)


def complaints(check, *arguments, **options):
  with pytest.raises(AssertionError) as error:
    check(*arguments, **options)
  return str(error.value)


@marks.exhaustive
def test_a_hand_written_gradient_survives_with_its_class():
  layer = users_layers.ClippedDense(2, limit=0.1)
  formats = ["keras", "h5"] if KERAS_3 else ["h5", "saved_model"]
  assert testing.check_serialization(layer, X, formats=formats) == formats


@marks.exhaustive
def test_an_export_keeps_a_gradient_only_if_tensorflow_saves_it(check):
  layer = users_layers.ClippedDense(2, limit=0.1)
  if LOSES_GRADIENTS:
    assert "lost or replaced" in complaints(check, layer, formats=["export"])
  else:
    assert check(layer)[-1] == "export"


@marks.exhaustive
def test_a_gradient_that_is_left_out_of_a_saved_model(check, monkeypatch):
  save = tf.saved_model.save
  options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
  monkeypatch.setattr(
    tf.saved_model,
    "save",
    lambda model, path, *_, **__: save(model, path, None, options),
  )
  layer = users_layers.ClippedDense(2, limit=0.1)
  assert "lost or replaced" in complaints(check, layer, formats=["export"])


@marks.exhaustive
@pytest.mark.parametrize(
  ("make", "words"),
  [
    (
      lambda: users_layers.ForgetsItsLimit(2, limit=0.1),
      "h5: The gradients differ. For inputs, element [0, 0] was",
    ),
    (lambda: users_layers.ForgetsItsScale(1.001), "h5: The outputs differ"),
    (lambda: users_layers.ForgetsItsMomentum(momentum=0.5), "moving_mean"),
    (lambda: users_layers.CrashesOnLoading(2), "died of signal 6"),
  ],
)
def test_planted_faults(check, make, words):
  assert words in complaints(check, make(), formats=["h5"])


@marks.exhaustive
def test_no_custom_objects_means_that_classes_must_be_registered(check):
  layer = users_layers.ClippedDense(2)
  found = complaints(check, layer, formats=["h5"], custom_objects={})
  assert "h5: Loading failed" in found and "ClippedDense" in found


def compiled(*parts, loss=None):
  model = tf.keras.Sequential([tf.keras.Input((3,)), stock.Dense(4), *parts])
  loss = loss or tf.keras.losses.MeanSquaredError()
  model.compile(optimizers.AdamIpuOptimizer(0.1), loss)
  return model


@marks.exhaustive
def test_an_optimizer_that_loses_a_setting(check, monkeypatch):
  model = compiled()
  config = {**model.optimizer.get_config(), "beta_1": 0.5}
  monkeypatch.setattr(type(model.optimizer), "get_config", lambda _: config)
  assert "h5: Training differs" in complaints(check, model, formats=["h5"])


@marks.exhaustive
@pytest.mark.parametrize("steps", [0, 1])
def test_the_original_is_left_as_it_was(check, steps):
  model, twin = (compiled(stock.BatchNormalization()) for _ in range(2))
  twin.set_weights(model.get_weights())
  for each in (model, twin) * steps:
    each.train_on_batch(X, normal(4, 4))
  check(model, formats=["h5"])
  for each in (model, twin):
    each.train_on_batch(X, normal(4, 4))
  for ours, theirs in zip(model.get_weights(), twin.get_weights()):
    np.testing.assert_array_equal(ours, theirs)


@marks.exhaustive
def test_dropout_and_targets(check):
  assert "h5" in check(compiled(stock.Dropout(0.5)))
  loss = tf.keras.losses.SparseCategoricalCrossentropy(from_logits=True)
  assert check(compiled(loss=loss), formats=["h5"], targets=np.arange(4))
  with pytest.raises(ValueError, match="Pass `targets`"):
    check(compiled(loss=loss), formats=["h5"])


@marks.exhaustive
def test_a_stock_model_keeps_its_metrics(check):
  model = tf.keras.Sequential([tf.keras.Input((3,)), stock.Dense(4)])
  # Not by name: before Keras 3.16, an h5 file cannot give those back.
  loss = tf.keras.losses.MeanSquaredError()
  model.compile("adam", loss, metrics=[tf.keras.metrics.MeanAbsoluteError()])
  model.train_on_batch(X, normal(4, 4))
  before = model.metrics[0].result().numpy()
  if KERAS_3:
    assert "Leave h5 out" in complaints(check, model, formats=["h5"])
  else:
    check(model, formats=["h5"])
  assert model.metrics[0].result().numpy() == before


@marks.exhaustive
def test_a_layer_that_needs_several_arguments(check):
  query, value = normal(2, 3, 4), normal(2, 5, 4)
  for inputs in ([query, value], {"query": query, "value": value}):
    assert check(stock.MultiHeadAttention(2, 2), inputs)


@marks.exhaustive
def test_nests_of_inputs_and_outputs(check):
  inputs = {"x": X, "ids": np.array([[1], [0], [1], [2]], np.int32)}
  x, ids = (
    tf.keras.Input((3,), name="x"),
    tf.keras.Input((1,), name="ids", dtype="int32"),
  )
  outputs = {"b": stock.Dense(2)(x), "a": stock.Embedding(3, 2)(ids)}
  assert check(tf.keras.Model({"x": x, "ids": ids}, outputs), inputs)
  assert check(stock.Multiply(), (X, X + 1))


class Subclassed(tf.keras.Model):
  def __init__(self, **kwargs):
    super().__init__(**kwargs)
    self.dense = stock.Dense(2)

  def call(self, x):
    return self.dense(x)

  def get_config(self):
    return {}

  @classmethod
  def from_config(cls, config):
    return cls()


def test_a_subclassed_model_has_no_h5(check):
  assert "h5" not in check(Subclassed())


def test_bad_arguments(check):
  class Local(users_layers.ClippedDense):
    pass

  noise = stock.Lambda(lambda x: x + tf.random.normal(tf.shape(x)))
  for model, options, words in [
    (Local(2), {}, "cannot import .*Local"),
    (stock.Dense(2), {"formats": ["onnx"]}, "`formats` must be some of"),
    (stock.Dense(2), {"inputs": [[1.0]]}, "must be dense arrays"),
    (noise, {}, "two results"),
    (tf.sin, {}, "Expected a Keras model"),
  ]:
    with pytest.raises(ValueError, match=words):
      check(model, **options)


def test_the_checks_are_listed_for_the_manual_and_for_completion():
  assert {"check_gradients", "check_serialization"} <= set(dir(testing))
