"""The package's patches, on releases of Keras 3 before the current one."""

import os
import subprocess
import sys

from checkout import ROOT

SAVE = """
import keras
from ipu_tensorflow_addons import migration
from ipu_tensorflow_addons.compat.keras2 import changes
activation = keras.layers.Activation(changes.hard_sigmoid(None))
norm = keras.layers.BatchNormalization()
model = keras.Sequential([keras.Input((4,)), activation, norm])
model.save("ours.keras")
migration.to_stock(model).save("stock.keras")
"""
SAVE_BOTH_WAYS = """
import keras, numpy as np
from ipu_tensorflow_addons import migration
from ipu_tensorflow_addons.compat.keras2 import adaptation
from ipu_tensorflow_addons.keras import layers
for name, cls in (("a", layers.GRU), ("b", keras.layers.GRU)):
  gru = keras.layers.Bidirectional(cls(2, recurrent_activation="hard_sigmoid"))
  norm = keras.layers.BatchNormalization()
  model = keras.Sequential([keras.Input((3, 4)), gru, norm])
  adaptation.adapt(model, 6, False)
  migration.to_stock(model).save(f"{name}.keras")
  np.save(name, model(np.ones((9, 3, 4)), training=False))
"""
CALL_BOTH_WAYS = """
import keras, numpy as np
for name in "ab":
  outputs = keras.saving.load_model(f"{name}.keras")(np.ones((9, 3, 4)))
  np.testing.assert_allclose(outputs, np.load(f"{name}.npy"), 1e-4, 1e-6)
"""
CALL_BARE = """
import keras, numpy as np
model, x = keras.saving.load_model("{}.keras"), np.ones((9, 4), "float32")
np.testing.assert_allclose(model(x), 0.7, 1e-3)
np.testing.assert_allclose(model(x, training=True), 0, atol=1e-3)
"""
WITH_NO_PIPELINE = """
import keras, numpy as np, pytest
from ipu_tensorflow_addons import ipu_model
ipu_model.install()
from tensorflow.python import ipu
from ipu_tensorflow_addons.compat.keras2 import changes
from ipu_tensorflow_addons.keras import layers
config = ipu.config.IPUConfig()
config.auto_select_ipus = 2
config.configure_ipu_system()
x = np.ones((8, 1), "float32")
with ipu.ipu_strategy.IPUStrategy().scope():
  dense = layers.Dense(1, use_bias=False, kernel_initializer="ones", name="d")
  model = keras.Sequential([keras.Input((1,)), dense])
  model.compile(keras.optimizers.SGD(0.1), "mse")
  model.fit(x, 0 * x, batch_size=4)
assert model.weights[0].name.endswith("d/kernel:0")
model.save("model.keras")
np.testing.assert_allclose(keras.saving.load_model("model.keras")(x), 0.6, 1e-6)
first, second = (keras.models.clone_model(model) for _ in range(2))
first.compile(keras.optimizers.Adam(use_ema=True), "mse")
first.train_on_batch(x, 0 * x)
first.save_weights("checkpoint")
second.compile(keras.optimizers.Adam(use_ema=True), "mse")
second.load_weights("checkpoint")
for each in (first, second):
  each.train_on_batch(x, 9 * x)
np.testing.assert_array_equal(first(x), second(x))
from ipu_tensorflow_addons import migration
first.save_weights("later")
for other in (keras.optimizers.Adamax, keras.optimizers.SGD):
  second.compile(other(use_ema=True), "mse")
  with pytest.raises(ValueError, match="takes the stored .*momentum"):
    migration.load_weights(second, "later")
second.compile(keras.optimizers.Adam(lambda: 0.001, use_ema=True), "mse")
second.load_weights("later")
for each in (first, second):
  each.train_on_batch(x, 0 * x)
np.testing.assert_array_equal(first(x), second(x))
with pytest.raises(ValueError, match="Upgrade to Keras 3.6"):
  changes.hard_sigmoid(None)
"""
MASKS = """
import sys, pytest
sys.path.append({here!r})
import old_masks, old_models, predictions
from pathlib import Path
from ipu_tensorflow_addons import migration
ours = Path({old_files!r}, "ours")
for make in (old_masks.argument, old_masks.in_code):
  model, _ = make(old_models.OURS)
  with pytest.raises(ValueError, match="Upgrade to Keras 3.12"):
    path = ours / make.__name__ / "checkpoints"
    migration.load_weights(model, path, hand_on_masks=True)
for name in ("masked", "empty_rows"):
  with pytest.raises(ValueError, match="Upgrade to Keras 3.12"):
    migration.load_model(ours / name / "model.h5")
for name in ("tagger", "image"):
  stock = migration.to_stock(migration.load_model(ours / name / "model.h5"))
  predictions.assert_computes(stock, ours / name, "predicted")
"""


def run_on_keras(version, folder, *programs):
  """Runs programs in a folder, where an older Keras hides the current one."""
  install = ["install", "--quiet", "--no-deps", "--target", folder]
  pip = [sys.executable, "-m", "pip", *install, f"keras=={version}"]
  subprocess.run(pip, check=True)
  for program in programs:
    check = f"import keras; assert keras.__version__ == {version!r}\n"
    subprocess.run(
      [sys.executable, "-c", check + program],
      cwd=folder,
      env={**os.environ, "PYTHONPATH": str(ROOT)},
      check=True,
    )


def test_a_bare_call_does_not_train_after_a_hard_sigmoid(tmp_path):
  ours = "import ipu_tensorflow_addons.keras" + CALL_BARE.format("ours")
  run_on_keras("3.10.0", tmp_path, SAVE, ours, CALL_BARE.format("stock"))


def test_nor_after_one_in_a_bidirectional_layer(tmp_path):
  run_on_keras("3.10.0", tmp_path, SAVE_BOTH_WAYS, CALL_BOTH_WAYS)


def test_masks_that_an_older_keras_would_lose_are_refused(old_files, tmp_path):
  program = MASKS.format(
    here=os.path.dirname(__file__), old_files=str(old_files)
  )
  run_on_keras("3.10.0", tmp_path, program)


def test_a_keras_with_no_pipeline_layer_refuses_only_that_function(tmp_path):
  run_on_keras("3.5.0", tmp_path, WITH_NO_PIPELINE)
