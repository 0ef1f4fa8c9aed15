"""What Keras's `Bidirectional` expects of the layer that it wraps."""

from __future__ import annotations

from typing import Sequence, TypeVar

from ipu_tensorflow_addons.compat import KERAS_3

# A tensor, or its mask or shape.
_Output = TypeVar("_Output")


class Wrappable:
  """A mixin that lets `Bidirectional` wrap a recurrent layer."""

  time_major: bool
  _zero_output_for_mask = False
  _wrapped = False

  @property
  def zero_output_for_mask(self) -> bool:
    """Whether a masked step's output is zero, and not the output before it."""
    return self._zero_output_for_mask

  @zero_output_for_mask.setter
  def zero_output_for_mask(self, value: bool) -> None:
    # `Bidirectional` sets this, to its `return_sequences`, as it wraps a layer.
    if KERAS_3 and value and self.time_major:
      raise ValueError(
        "Keras 3's Bidirectional reverses axis 1, so it cannot return the "
        "sequences of a layer with time_major=True. Use time_major=False."
      )
    self._zero_output_for_mask = value
    self._wrapped = True

  def _with_state(
    self, output: _Output, state: Sequence[_Output]
  ) -> Sequence[_Output]:
    """Returns the output followed by the parts of the state."""
    if self._wrapped and not KERAS_3:  # Keras 2's wrapper adds them to a list.
      return [output, *state]
    return (output, *state)
