"""Subclasses with Keras 2's hooks. On 2.6, this checks the expected numbers."""

import numpy as np
import pytest
import tensorflow as tf

from conformance import fixtures
from ipu_tensorflow_addons.compat import KERAS_3
from ipu_tensorflow_addons.testing import marks

keras = tf.keras


def trained(make):
  """Takes three steps from 1 on two replicas, whose summed gradient is 4w."""
  with fixtures.strategy(2).scope():
    dense = keras.layers.Dense(1, use_bias=False, kernel_initializer="ones")
    model = keras.Sequential([dense])
    model.compile(make(), "mse")
  model.fit(np.ones((6, 1)), np.zeros((6, 1)), batch_size=1, verbose=0)
  return model.get_weights()[0].item()


@marks.exhaustive
@pytest.mark.parametrize(
  ("base", "options"),
  [
    (keras.optimizers.Adam, {}),
    (keras.optimizers.Adam, {"amsgrad": True, "beta_2": 0.1}),
    (keras.optimizers.SGD, {}),
    (keras.optimizers.SGD, {"momentum": 0.5}),
    (keras.optimizers.SGD, {"momentum": 0.5, "nesterov": True}),
  ],
)
def test_a_hook_changes_a_stock_optimizer(base, options):
  class Plain(base):
    pass

  class Twice(Plain):
    def _resource_apply_dense(self, grad, var, apply_state=None):
      start = tf.identity(var)
      super()._resource_apply_dense(grad, var, apply_state)
      return var.assign_add(var - start)

  assert trained(lambda: Twice(0.05, **options)) == pytest.approx(
    trained(lambda: Plain(0.1, **options)), abs=1e-5
  )
  assert Twice.from_config(Twice(**options).get_config())


def test_an_optimizer_from_scratch():
  class Summing(keras.optimizers.Optimizer):
    def __init__(self):
      super().__init__("Summing")
      self._set_hyper("learning_rate", 0.125)

    def _create_slots(self, var_list):
      for var in var_list:
        self.add_slot(var, "total")

    def _resource_apply_dense(self, grad, var):
      total = self.get_slot(var, "total").assign_add(grad)
      return var.assign_sub(self._decayed_lr(var.dtype) * total)

  assert trained(Summing) == 1 - (4 + 6 + 5) / 8


@pytest.mark.skipif(not KERAS_3, reason="Keras 2 calls every optimizer's hooks")
@pytest.mark.parametrize(
  ("base", "hook"),
  [
    (keras.optimizers.RMSprop, "_create_slots"),
    (keras.optimizers.SGD, "_transform_loss"),
    (keras.optimizers.Adam, "_transform_loss"),
  ],
)
def test_hooks_that_would_be_ignored_are_refused(base, hook):
  own = type("Own", (base,), {hook: lambda self, value: value})
  with pytest.raises(NotImplementedError, match=f"Own overrides.*{hook}"):
    own()


@pytest.mark.skipif(not KERAS_3, reason="only Keras 3's configs have the keys")
def test_a_stored_config_with_options_for_ipus_loads():
  class Own(keras.optimizers.SGD):
    def _create_slots(self, var_list):
      super()._create_slots(var_list)

  stored = {
    "learning_rate": 0.5,
    "optimizer_compute_precisions": ["float32"],
    "outline_apply_gradients": False,
    "outline_apply_gradients_kwargs": {},
  }
  assert Own.from_config(stored).get_config()["learning_rate"] == 0.5
