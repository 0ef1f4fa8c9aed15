import numpy as np
import tensorflow as tf

from ipu_tensorflow_addons.keras.layers.recomputation import (
  RecomputationCheckpoint,
)
from ipu_tensorflow_addons.testing import device


def test_a_nest_comes_back_as_it_was():
  nest = {"a": np.float16([1.5]), "b": [np.int32([2]), np.array([True])]}
  result = device.run(RecomputationCheckpoint(), nest)
  assert repr(result) == repr(nest)


def test_passes_a_mask_on():
  masked = tf.keras.layers.Masking()(tf.constant([[[1.0], [0.0]]]))
  assert RecomputationCheckpoint()(masked)._keras_mask.numpy().tolist() == [
    [True, False]
  ]
