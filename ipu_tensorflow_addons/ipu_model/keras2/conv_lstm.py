"""Records whether a ConvLSTM has the default gates, which Keras 3 changed."""

from __future__ import annotations

from typing import Any

import keras

from ipu_tensorflow_addons._typing import Config
from ipu_tensorflow_addons.compat import KERAS_3, patching
from ipu_tensorflow_addons.compat.keras2 import changes

_GATES_POSITION = 7  # Among a ConvLSTM's arguments.


@patching.wraps(
  "keras.layers.ConvLSTM1D.__init__",
  "keras.layers.ConvLSTM2D.__init__",
  "keras.layers.ConvLSTM3D.__init__",
  when=KERAS_3,
)
def note_default_gates(
  init: patching.Function, layer: keras.Layer, *args: Any, **kwargs: Any
) -> None:
  """Keras 2's weights need its default, which is `hard_sigmoid`."""
  init(layer, *args, **kwargs)
  is_given = "recurrent_activation" in kwargs or len(args) > _GATES_POSITION
  changes.set_default_gates(layer, not is_given)


@patching.wraps(
  "keras.layers.ConvLSTM1D.from_config",
  "keras.layers.ConvLSTM2D.from_config",
  "keras.layers.ConvLSTM3D.from_config",
  when=KERAS_3,
)
def forget_default_gates(
  from_config: patching.Function, cls: type, config: Config
) -> keras.Layer:
  """A config does not show what was a default."""
  layer = from_config(cls, config)
  changes.set_default_gates(layer, None)
  return layer


@patching.wraps("keras.layers.Bidirectional.__init__", when=KERAS_3)
def note_gates_of_copies(
  init: patching.Function,
  wrapper: keras.Layer,
  layer: keras.Layer,
  *args: Any,
  **kwargs: Any,
) -> None:
  """It makes its copies of a ConvLSTM from a config."""
  init(wrapper, layer, *args, **kwargs)
  for half in (wrapper.forward_layer, wrapper.backward_layer):
    if half not in (*args, *kwargs.values()):
      changes.set_default_gates(half, changes.has_default_gates(layer))
