"""Compiled kernels, in a TensorFlow that lacks the optional private names."""

import os
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf

from ipu_tensorflow_addons.backends.portable.speed import compilation
from ipu_tensorflow_addons.compat import tf_internals
from ipu_tensorflow_addons.keras import layers, optimizers
from ipu_tensorflow_addons.testing import arrays, marks

X = arrays.normal(2, 3, 4)

needs_quick_xla = pytest.mark.skipif(
  not compilation.HAS_QUICK_XLA,
  reason="Kernels are compiled from TensorFlow 2.16 on.",
)


@pytest.fixture(autouse=True)
def _compile_at_any_size(monkeypatch):
  monkeypatch.setenv("IPU_ADDONS_XLA", "always")


def count_compiled_calls_of_a_correct_step():
  """Checks a traced step of training against an eager one."""
  results = []
  for trace in (False, True):
    layer, optimizer = layers.LSTM(2), optimizers.LAMBIpuOptimizer(0.1)
    layer.build(X.shape)
    arrays.randomize_weights(layer)

    def step(layer=layer, optimizer=optimizer):
      with tf.GradientTape() as tape:
        y = layer(X)
      optimizer.apply_gradients(
        zip(tape.gradient(y, layer.weights), layer.weights)
      )

    if trace:
      step = tf.function(step, autograph=False).get_concrete_function()
    step()
    results.append(np.concatenate([w.ravel() for w in layer.get_weights()]))
  np.testing.assert_allclose(*results, atol=1e-5)
  operations = step.graph.get_operations()
  return sum("_XlaMustCompile" in op.node_def.attr for op in operations)


@marks.exhaustive
@needs_quick_xla
def test_kernels_are_compiled_without_the_names_that_tune_them(monkeypatch):
  monkeypatch.setattr(tf_internals, "optimization_barrier", None)
  monkeypatch.setattr(tf_internals, "is_onednn_enabled", None)
  assert count_compiled_calls_of_a_correct_step() > 2


def test_nothing_is_compiled_if_numerics_may_be_being_checked(monkeypatch):
  monkeypatch.setattr(tf_internals, "should_invoke_op_callbacks", None)
  assert count_compiled_calls_of_a_correct_step() == 0


@needs_quick_xla
def test_nothing_is_compiled_while_that_is_disabled():
  @tf.function(autograph=False)
  def decisions():
    with compilation.disabled():
      inside = compilation.is_worthwhile([8], min_size=1)
    return inside, compilation.is_worthwhile([8], min_size=1)

  assert [bool(decision) for decision in decisions()] == [False, True]


@marks.exhaustive
def test_the_layers_import_and_train_with_no_optional_name():
  code = """
from ipu_tensorflow_addons.compat import tf_internals
vars(tf_internals).update(dict.fromkeys(tf_internals.OPTIONAL))
import runpy, sys
print(runpy.run_path(sys.argv[1])["count_compiled_calls_of_a_correct_step"]())
"""
  environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
  printed = subprocess.check_output(
    [sys.executable, "-c", code, __file__], env=environment
  )
  assert printed.split() == [b"0"]
