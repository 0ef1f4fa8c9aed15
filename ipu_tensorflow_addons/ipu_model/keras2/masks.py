"""Has Keras 3's recurrent layers hand masks on, as Keras 2's do."""

from __future__ import annotations

from typing import Any

import keras

from ipu_tensorflow_addons._typing import Nest
from ipu_tensorflow_addons.compat import KERAS_3, patching
from ipu_tensorflow_addons.compat.keras2 import masked_layers
from ipu_tensorflow_addons.compat.layer import mask_of


@patching.wraps(
  "keras.layers.Bidirectional.__init__",
  "keras.layers.RNN.__init__",
  "keras.layers.TimeDistributed.__init__",
  when=KERAS_3,
)
def hand_masks_on(
  init: patching.Function, layer: keras.Layer, /, *args: Any, **kwargs: Any
) -> None:
  """In Keras 3.16, a layer after one of these would read the padding."""
  init(layer, *args, **kwargs)
  layer.supports_masking = True


@patching.wraps(
  "keras.layers.Bidirectional.compute_mask",
  "keras.layers.TimeDistributed.compute_mask",
  when=KERAS_3,
)
def mask_as_keras_2_does(
  compute_mask: patching.Function, layer: keras.Layer, inputs: Nest, mask: Nest
) -> Nest:
  """Keras 3's fail on returned states, and ignore an inner layer's own mask."""
  return masked_layers.sequence_masks(layer, inputs, mask)


@patching.wraps(
  "keras.layers.Bidirectional.call", "keras.layers.RNN.call", when=KERAS_3
)
def mask_beside_a_state(
  call: patching.Function,
  layer: keras.Layer,
  sequences: Nest,
  initial_state: Nest = None,
  mask: Nest = None,
  training: bool | None = None,
) -> Nest:
  """Keras 3 ignores the mask of a sequence that comes with a state."""
  mask = mask_of(sequences, mask)
  return call(layer, sequences, initial_state, mask, training)
