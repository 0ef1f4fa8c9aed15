"""What the LSTM and GRU layers share."""

from __future__ import annotations

from typing import Any, Mapping, Sequence

import numpy as np
import tensorflow as tf
from tensorflow import keras

from ipu_tensorflow_addons.compat import (
  bidirectional,
  layer,
  seeds,
  serialization,
)
from ipu_tensorflow_addons.keras.layers import ipu_layer
from ipu_tensorflow_addons.ops import checks, dropout, recurrent

# The constructors' shared arguments, each an attribute and a key of the config.
_ARGUMENTS = (
  *("units", "activation", "recurrent_activation", "use_bias"),
  *("kernel_initializer", "recurrent_initializer", "bias_initializer"),
  *("kernel_regularizer", "recurrent_regularizer", "bias_regularizer"),
  *("kernel_constraint", "recurrent_constraint", "bias_constraint"),
  *("activity_regularizer", "dropout", "dropout_seed", "recurrent_dropout"),
  *("implementation", "return_sequences", "return_state", "go_backwards"),
  *("stateful", "unroll", "partials_dtype", "seed", "time_major"),
  *("options", "options_bwd"),
)


def _seeded(identifier: Any, seed: int | None) -> Any:
  initializer = keras.initializers.get(identifier)
  config: dict[str, Any] = getattr(initializer, "get_config", dict)()
  if seed is None or config.get("seed", "takes none") is not None:
    return initializer
  return type(initializer).from_config({**config, "seed": seed})


def _sequence_shape(input_shape: Any) -> Any:
  """Leaves out the shapes of any states that were passed with the inputs."""
  return input_shape[0] if layer.is_shape_list(input_shape) else input_shape


class RecurrentLayer(bidirectional.Wrappable, ipu_layer.IPULayer):
  """The base of `PopnnLSTM` and `PopnnGRU`."""

  _KIND: str
  _GATES: int
  _STATE_PARTS: int
  _FIXED_BY_BUILD = ("units", "use_bias", "reset_after", "stateful")

  def __init__(self, arguments: Mapping[str, Any], **kwargs: Any) -> None:
    zero_output_for_mask = kwargs.pop("zero_output_for_mask", False)
    super().__init__(**kwargs)
    self._zero_output_for_mask = zero_output_for_mask
    for name in _ARGUMENTS:
      setattr(self, name, arguments[name])
    self.bias_initializer: Any = self.bias_initializer or "zeros"
    # With TensorFlow 1's behaviour, the dtype may be left to the first inputs.
    recurrent.check_settings(
      self.compute_dtype or tf.float32,
      self.partials_dtype,
      self.options,
      self.options_bwd,
    )
    self.states: list[tf.Variable] = []
    self.supports_masking = True

  def __setattr__(self, name: str, value: Any) -> None:
    if name in _ARGUMENTS:
      value = self._checked(name, value)
    super().__setattr__(name, value)
    if name in ("dropout", "recurrent_dropout") and value:
      seeds.add_generator(self)

  def _checked(self, name: str, value: Any) -> Any:
    """Returns an argument as the layer keeps it, whenever it is given."""
    if name.endswith("regularizer"):
      return keras.regularizers.get(value)
    if name.endswith("constraint"):
      return keras.constraints.get(value)
    if name.endswith("activation"):
      return self._supported_activation(name, value)
    if name == "units":
      return checks.positive_integer(name, value)
    if name == "partials_dtype":
      return tf.as_dtype(value)
    if name == "implementation" and value not in (1, 2):
      raise self._unsupported(f"implementation={value}. Use 1 or 2")
    if name.endswith("dropout") and not 0 <= value < 1:
      raise ValueError(f"`{name}` must be in [0, 1), but was {value}.")
    return value

  def _unsupported(self, what: str) -> ValueError:
    return ValueError(f"IPU custom {self._KIND} layer does not support {what}.")

  def _supported_activation(self, argument: str, identifier: Any) -> str:
    name = recurrent.activation_name(identifier)
    role, choices = "an activation", list(recurrent.ACTIVATIONS)
    if argument == "recurrent_activation":
      role = "a recurrent activation"
      choices.remove("relu")
    if name not in choices:
      raise self._unsupported(f"'{name}' as {role}. Use one of {choices}")
    return name

  @property
  def num_units(self) -> int:
    """The size of the state, U."""
    return self.units

  @property
  def input_size(self) -> int:
    """The number of input features, I."""
    self._require_built()
    return int(self.kernel.shape[0])

  @property
  def canonical_weight_shape(self) -> list[int]:
    """The shape of `kernel` stacked on `recurrent_kernel`."""
    return [self.input_size + self.units, self._GATES * self.units]

  @property
  def canonical_bias_shapes(self) -> list[int]:
    """The shape of `biases`."""
    self._require_built()
    return self._bias_shape()

  def _require_built(self) -> None:
    if not hasattr(self, "kernel"):
      raise ValueError(f"{self.name} has not been built yet. Call it first.")

  def _bias_shape(self) -> list[int]:
    raise NotImplementedError

  def _initial_bias(self, shape: Sequence[int], dtype: Any = None) -> tf.Tensor:
    return keras.initializers.get(self.bias_initializer)(shape, dtype)

  def build(self, input_shape: Any) -> None:
    if hasattr(self, "kernel"):
      return
    input_shape = _sequence_shape(input_shape)
    features, width = (
      recurrent.input_size(input_shape),
      self._GATES * self.units,
    )
    if self.stateful:
      self._add_states(input_shape)
    self.kernel = self.add_weight(
      name="kernel",
      shape=(features, width),
      initializer=_seeded(
        self.kernel_initializer or "glorot_uniform", self.seed
      ),
      regularizer=self.kernel_regularizer,
      constraint=self.kernel_constraint,
    )
    initializer = _seeded(self.recurrent_initializer or "orthogonal", self.seed)
    # Orthogonal needs a QR decomposition, which half precision lacks.
    wide = "float64" if self.dtype == "float64" else "float32"
    self.recurrent_kernel = self.add_weight(
      name="recurrent_kernel",
      shape=(self.units, width),
      initializer=lambda shape, dtype: tf.cast(initializer(shape, wide), dtype),
      regularizer=self.recurrent_regularizer,
      constraint=self.recurrent_constraint,
    )
    self.biases = self.get_bias() if self.use_bias else None
    self.built = True

  def get_bias(self) -> tf.Variable:
    """Returns `biases`, making it if there is none yet."""
    if getattr(self, "biases", None) is not None:
      return self.biases
    return self.add_weight(
      name="biases",
      shape=tuple(self._bias_shape()),
      initializer=self._initial_bias,
      regularizer=self.bias_regularizer,
      constraint=self.bias_constraint,
    )

  def _add_states(self, input_shape: Any) -> None:
    batch_axis = 1 if self.time_major else 0
    sizes = tf.TensorShape(input_shape).as_list()
    batch = sizes[batch_axis] or self._declared_size(batch_axis)
    if batch is None:
      raise ValueError(
        "With stateful=True the batch size must be known, but the input's "
        f"shape is {input_shape}. Give keras.Input a `batch_size`."
      )
    with tf.init_scope():
      for _ in range(self._STATE_PARTS):
        zeros = tf.zeros([batch, self.units], self.dtype)
        self.states.append(tf.Variable(zeros, trainable=False, name="state"))
    self._checkpoint_list("states")

  def reset_states(self, states: Any = None) -> None:
    """Sets a stateful layer's `states` to `[B, U]` arrays, or to zeros."""
    if not self.stateful:
      raise AttributeError("Layer must be stateful.")
    if states is None:
      values = [np.zeros(state.shape) for state in self.states]
    else:
      self._require_built()
      values = self._state_parts("states", states)
    for state, value in zip(self.states, values):
      layer.assign(state, value)

  def reset_state(self) -> None:
    """Keras 3's name for `reset_states`."""
    self.reset_states()

  def _state_parts(self, argument: str, state: Any) -> list[Any]:
    parts = list(state) if isinstance(state, (list, tuple)) else [state]
    if len(parts) != self._STATE_PARTS:
      expected = (
        "the pair (h, c)" if self._STATE_PARTS == 2 else "one tensor, h"
      )
      raise ValueError(
        f"`{argument}` must be {expected}, but has {len(parts)}."
      )
    return parts

  def call(
    self,
    inputs: Any,
    mask: Any = None,
    training: Any = None,
    initial_state: Any = None,
  ) -> Any:
    """Runs the layer.

    Args:
      inputs: `[B, T, I]`, or `[T, B, I]` if `time_major`.
      mask: The inputs' first two axes. A step that is false keeps the state,
        and repeats the output before it.
      training: Whether to apply dropout.
      initial_state: By default `states` if the layer is stateful, else zeros.

    Returns:
      The last output `[B, U]`, or all of them in the inputs' layout. With
      `return_state`, a tuple of that and the parts of the state.
    """
    if isinstance(inputs, (list, tuple)):
      inputs, *given_state = inputs
      initial_state = given_state or initial_state
    if inputs.shape.rank != 3:
      raise ValueError(f"The inputs must be 3D, but they are {inputs.shape}.")
    mask = layer.mask_of(inputs, mask)
    if mask is not None:
      mask = tf.squeeze(mask, 2) if len(mask.shape) == 3 else mask
      checks.shape("mask", tf.convert_to_tensor(mask), inputs.shape[:2])
    if initial_state is not None:
      initial_state = self._state_parts("initial_state", initial_state)
    elif self.stateful:
      initial_state = list(self.states)

    inputs = self._in_reading_order(tf.cast(inputs, self.compute_dtype))
    outputs, state = recurrent.run(
      self._cell(),
      self._dropped(inputs, training),
      initial_state,
      mask=None if mask is None else self._in_reading_order(mask),
      state_dropout=self._state_dropout(inputs, training),
      zero_masked_outputs=self.zero_output_for_mask,
      training=training is not False,
    )
    for variable, value in zip(self.states, state):
      self._update(variable.assign(tf.cast(value, variable.dtype)))

    if self.return_sequences:
      output = outputs if self.time_major else tf.transpose(outputs, [1, 0, 2])
    else:
      output = state[0] if mask is None else tf.reduce_sum(outputs[-1:], 0)
    return self._with_state(output, state) if self.return_state else output

  def _in_reading_order(self, sequence: tf.Tensor) -> tf.Tensor:
    if not self.time_major:
      sequence = tf.transpose(sequence, [1, 0, *range(2, len(sequence.shape))])
    return tf.reverse(sequence, [0]) if self.go_backwards else sequence

  def _cell(self) -> recurrent.Cell:
    if self.biases is None:
      bias = tf.zeros(self._bias_shape(), self.compute_dtype)
    else:
      bias = tf.convert_to_tensor(self.biases)
    bias, recurrent_bias = (
      tf.unstack(bias) if bias.shape.rank == 2 else (bias, None)
    )
    return recurrent.Cell(
      tf.convert_to_tensor(self.kernel),
      tf.convert_to_tensor(self.recurrent_kernel),
      bias,
      recurrent_bias,
      self.activation,
      self.recurrent_activation,
      self.partials_dtype,
      serialization.plain(self.options),
      serialization.plain(self.options_bwd),
    )

  def _dropped(self, inputs: tf.Tensor, training: Any) -> tf.Tensor:
    return dropout.dropout(
      inputs,
      self.dropout,
      noise_shape=[1, None, None],
      seed=self.dropout_seed,
      training=training,
      name=f"{self.name}_dropout",
      draw_seed=lambda: seeds.draw(self),
    )

  def _state_dropout(
    self, inputs: tf.Tensor, training: Any
  ) -> tf.Tensor | None:
    if not self.recurrent_dropout or not (tf.is_tensor(training) or training):
      return None
    ones = tf.ones([tf.shape(inputs)[1], self.units], inputs.dtype)
    seed = self.dropout_seed
    if seed is not None:  # So that the two masks differ.
      seed = tf.bitwise.invert(tf.cast(seed, tf.int32))
    return dropout.dropout(
      ones,
      self.recurrent_dropout,
      seed=seed,
      training=training,
      draw_seed=lambda: seeds.draw(self),
    )

  def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
    mask = tf.nest.flatten(mask)[0] if self.return_sequences else None
    if self.return_state:
      return self._with_state(mask, [None] * self._STATE_PARTS)
    return mask

  def compute_output_shape(self, input_shape: Any) -> Any:
    first, second, _ = tf.TensorShape(_sequence_shape(input_shape)).as_list()
    state = layer.shape(second if self.time_major else first, self.units)
    output = (
      layer.shape(first, second, self.units) if self.return_sequences else state
    )
    if self.return_state:
      return self._with_state(output, [state] * self._STATE_PARTS)
    return output

  def get_config(self) -> dict[str, Any]:
    others = ["zero_output_for_mask"] if self.zero_output_for_mask else []
    return self._config(*_ARGUMENTS, *others)
