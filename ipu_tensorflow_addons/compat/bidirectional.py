"""What Keras's `Bidirectional` expects of the layer that it wraps."""

from __future__ import annotations

from typing import Any, Sequence

from ipu_tensorflow_addons.compat import KERAS_3


class Wrappable:
  """A mixin for recurrent layers."""

  time_major: bool
  _zero_output_for_mask = False
  _wrapped = False

  @property
  def zero_output_for_mask(self) -> bool:
    return self._zero_output_for_mask

  @zero_output_for_mask.setter
  def zero_output_for_mask(self, value: bool) -> None:
    """`Bidirectional` sets this, to its `return_sequences`, as it wraps."""
    if KERAS_3 and value and self.time_major:
      raise ValueError(
        "Keras 3's Bidirectional reverses axis 1, so it cannot return the "
        "sequences of a layer with time_major=True. Use time_major=False."
      )
    self._zero_output_for_mask, self._wrapped = value, True

  def _with_state(self, output: Any, state: Sequence[Any]) -> Sequence[Any]:
    # Keras 2's wrapper adds the states to a list.
    return (
      [output, *state] if self._wrapped and not KERAS_3 else (output, *state)
    )
