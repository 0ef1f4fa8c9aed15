"""Compares a model with what TensorFlow 2.6 computed, in an old folder."""

import numpy as np
import old_models
import tensorflow as tf


def arrays(path):
  return list(np.load(path).values())


def assert_computes(model, folder, name):
  inputs = old_models.arranged(model, arrays(folder / "inputs.npz"))
  outputs = tf.nest.flatten(model(inputs))
  for actual, expected in zip(
    outputs, arrays(folder / f"{name}.npz"), strict=True
  ):
    assert actual.dtype == expected.dtype
    tolerance = 2e-3 if expected.dtype == np.float16 else 2e-5
    np.testing.assert_allclose(actual, expected, tolerance, tolerance)


def assert_resumes(model, folder):
  assert_computes(model, folder, "predicted")
  if (folder / "trained.npz").exists():
    old_models.train(model, arrays(folder / "inputs.npz"))
    assert_computes(model, folder, "trained")
