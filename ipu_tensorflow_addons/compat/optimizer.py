"""Keras 2's optimizer interface, on whichever Keras is installed.

`Optimizer` has Keras 2's hooks. `add_slot` also takes a dtype, and
`_variable_name` gives a variable's name with its layer's.
"""

from tensorflow import keras

from ipu_tensorflow_addons.compat import KERAS_3

if KERAS_3:
  from ipu_tensorflow_addons.compat.keras3_optimizer import Optimizer

  stock = keras.optimizers
else:
  from ipu_tensorflow_addons.compat.keras2_optimizer import (
    Optimizer,
    stock,
  )

__all__ = ["Optimizer", "stock"]
