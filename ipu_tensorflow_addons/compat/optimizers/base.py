"""Keras 2's optimizer interface, on whichever Keras is installed.

`Optimizer` has Keras 2's hooks, and these besides:

- `add_slot` also takes a dtype.
- `_variable_name` gives a variable's name with its layer's.
- `_scheduled_rate` gives the learning rate of the step under way.
- `_use_weight_decay` says whether a variable decays.
"""

from tensorflow import keras

from ipu_tensorflow_addons.compat import KERAS_3, patching
from ipu_tensorflow_addons.compat.saving import (
  optimizer_files,
  optimizer_loss_scale,
  optimizer_slots,
  optimizer_stores,
)

if KERAS_3:
  from ipu_tensorflow_addons.compat.optimizers.on_keras3 import Optimizer
  from ipu_tensorflow_addons.compat.optimizers.weight_decay import (
    with_exclusion_method,
  )

  stock = keras.optimizers
else:
  from ipu_tensorflow_addons.compat.optimizers.on_keras2 import (
    Optimizer,
    stock,
    with_exclusion_method,
  )

patching.apply(
  optimizer_files, optimizer_loss_scale, optimizer_slots, optimizer_stores
)

__all__ = ["Optimizer", "stock", "with_exclusion_method"]
