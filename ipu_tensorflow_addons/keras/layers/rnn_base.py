"""The weights, the state and the call that the LSTM and GRU layers share."""

from __future__ import annotations

from typing import Any, Callable, Mapping, Sequence

import numpy as np
import tensorflow as tf
from tensorflow import keras

from ipu_tensorflow_addons._typing import (
  Activation,
  Config,
  Constraint,
  DTypeLike,
  Initializer,
  Nest,
  Regularizer,
  ShapeLike,
  TensorLike,
)
from ipu_tensorflow_addons.compat import (
  bidirectional,
  layer,
  seeds,
  serialization,
)
from ipu_tensorflow_addons.keras.layers import ipu_layer, rnn_arguments
from ipu_tensorflow_addons.ops import checks, dropout, recurrent


def _seeded(identifier: Initializer, seed: int | None) -> Callable[..., Any]:
  """Returns an initializer, with `seed` if it takes one and has none."""
  initializer = keras.initializers.get(identifier)
  if seed is None or not hasattr(initializer, "get_config"):
    return initializer
  config = initializer.get_config()
  if "seed" not in config or config["seed"] is not None:
    return initializer
  return type(initializer).from_config({**config, "seed": seed})


def _sequence_shape(input_shape: Nest) -> ShapeLike:
  """Returns the inputs' shape, without those of any states passed with them."""
  return input_shape[0] if layer.is_shape_list(input_shape) else input_shape


class RecurrentLayer(bidirectional.Wrappable, ipu_layer.IPULayer):
  """The base of `PopnnLSTM` and `PopnnGRU`, which describe the arguments."""

  # A subclass sets these: "LSTM" or "GRU", and how many gates and state tensors
  # its cell has.
  _KIND: str
  _GATES: int
  _STATE_PARTS: int

  _FIXED_BY_BUILD = ("units", "use_bias", "reset_after", "stateful")

  def __init__(
    self,
    *,
    units: int,
    activation: Activation,
    recurrent_activation: Activation,
    use_bias: bool,
    kernel_initializer: Initializer,
    recurrent_initializer: Initializer,
    bias_initializer: Initializer,
    kernel_regularizer: Regularizer,
    recurrent_regularizer: Regularizer,
    bias_regularizer: Regularizer,
    activity_regularizer: Regularizer,
    kernel_constraint: Constraint,
    recurrent_constraint: Constraint,
    bias_constraint: Constraint,
    dropout: float,
    dropout_seed: Sequence[int] | None,
    recurrent_dropout: float,
    implementation: int,
    return_sequences: bool,
    return_state: bool,
    go_backwards: bool,
    stateful: bool,
    unroll: bool,
    partials_dtype: DTypeLike,
    seed: int | None,
    time_major: bool,
    options: Mapping[str, Any] | None,
    options_bwd: Mapping[str, Any] | None,
    zero_output_for_mask: bool = False,
    **kwargs: Any,
  ) -> None:
    super().__init__(**kwargs)
    self._zero_output_for_mask = zero_output_for_mask
    # `__setattr__` checks each of these.
    self.units = units
    self.activation: Any = activation  # It becomes a name.
    self.recurrent_activation: Any = recurrent_activation
    self.use_bias = use_bias
    self.kernel_initializer = kernel_initializer
    self.recurrent_initializer = recurrent_initializer
    self.bias_initializer = bias_initializer or "zeros"
    self.kernel_regularizer = kernel_regularizer
    self.recurrent_regularizer = recurrent_regularizer
    self.bias_regularizer = bias_regularizer
    self.activity_regularizer = activity_regularizer
    self.kernel_constraint = kernel_constraint
    self.recurrent_constraint = recurrent_constraint
    self.bias_constraint = bias_constraint
    self.dropout = dropout
    self.dropout_seed = dropout_seed
    self.recurrent_dropout = recurrent_dropout
    self.implementation = implementation
    self.return_sequences = return_sequences
    self.return_state = return_state
    self.go_backwards = go_backwards
    self.stateful = stateful
    self.unroll = unroll
    self.partials_dtype = partials_dtype
    self.seed = seed
    self.time_major = time_major
    self.options = options
    self.options_bwd = options_bwd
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
    if name in rnn_arguments.NAMES:
      value = rnn_arguments.checked(self._KIND, name, value)
    super().__setattr__(name, value)
    if name in ("dropout", "recurrent_dropout") and value:
      seeds.add_generator(self)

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
    """Returns the shape of `biases`, whether or not the layer uses them."""
    raise NotImplementedError

  def _initial_bias(
    self, shape: Sequence[int], dtype: DTypeLike | None = None
  ) -> tf.Tensor:
    """Returns the first value of `biases`."""
    return keras.initializers.get(self.bias_initializer)(shape, dtype)

  def _recurrent_kernel_initializer(self) -> Callable[..., tf.Tensor]:
    """Returns `recurrent_initializer`, made to work in half precision.

    The default needs a QR decomposition, which half precision lacks.
    """
    initializer = _seeded(self.recurrent_initializer or "orthogonal", self.seed)
    wide_dtype = "float64" if self.dtype == "float64" else "float32"
    return lambda shape, dtype: tf.cast(initializer(shape, wide_dtype), dtype)

  def build(self, input_shape: Nest) -> None:
    if hasattr(self, "kernel"):
      return
    input_shape = _sequence_shape(input_shape)
    features = recurrent.input_size(input_shape)
    width = self._GATES * self.units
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
    self.recurrent_kernel = self.add_weight(
      name="recurrent_kernel",
      shape=(self.units, width),
      initializer=self._recurrent_kernel_initializer(),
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

  def _add_states(self, input_shape: ShapeLike) -> None:
    """Makes a stateful layer's `states`. They are saved, but not weights."""
    batch_axis = 1 if self.time_major else 0
    sizes = tf.TensorShape(input_shape).as_list()
    batch = sizes[batch_axis] or self._declared_size(batch_axis)
    if batch is None:
      raise ValueError(
        "With stateful=True the batch size must be known, but the input's "
        f"shape is {input_shape}. Give keras.Input a `batch_size`."
      )
    with tf.init_scope():
      # Variables that are appended, and not assigned, do not become weights.
      for _ in range(self._STATE_PARTS):
        zeros = tf.zeros([batch, self.units], self.dtype)
        self.states.append(tf.Variable(zeros, trainable=False, name="state"))
    self._checkpoint_list("states")

  def reset_states(self, states: Nest = None) -> None:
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

  def _state_parts(self, argument: str, state: Nest) -> list[TensorLike]:
    """Returns the state that an argument gives, as `[h, c]` or `[h]`."""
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
    inputs: Nest,
    mask: Nest = None,
    training: bool | tf.Tensor | None = None,
    initial_state: Nest = None,
  ) -> Nest:
    """Runs the layer over B sequences of T steps.

    Args:
      inputs: `[B, T, I]`, or `[T, B, I]` if `time_major`.
      mask: Booleans, in the shape of the inputs' first two axes. A step that is
        false keeps the state, and repeats the output before it.
      training: Whether to apply dropout.
      initial_state: An LSTM's `[h, c]` or a GRU's `h`, each `[B, U]`. By
        default it is `states` if the layer is stateful, and otherwise zeros.

    Returns:
      The last output `[B, U]`, or all of them in the inputs' layout. With
      `return_state`, a tuple of that and the parts of the state.
    """
    if isinstance(inputs, (list, tuple)):  # Keras may pass the state this way.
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
      self._input_dropout(inputs, training),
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
    elif mask is None:
      output = state[0]
    else:  # The last step's output, or zeros if there are no steps.
      output = tf.reduce_sum(outputs[-1:], 0)
    return self._with_state(output, state) if self.return_state else output

  def _in_reading_order(self, sequence: tf.Tensor) -> tf.Tensor:
    """Returns the inputs or their mask as `[T, B, ...]`, in the order run."""
    if not self.time_major:
      sequence = tf.transpose(sequence, [1, 0, *range(2, len(sequence.shape))])
    return tf.reverse(sequence, [0]) if self.go_backwards else sequence

  def _cell(self) -> recurrent.Cell:
    """Returns the weights and settings, as the back ends take them."""
    if self.biases is None:
      bias = tf.zeros(self._bias_shape(), self.compute_dtype)
    else:
      bias = tf.convert_to_tensor(self.biases)
    recurrent_bias = None
    if bias.shape.rank == 2:  # A GRU with `reset_after`.
      bias, recurrent_bias = tf.unstack(bias)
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

  def _input_dropout(
    self, inputs: tf.Tensor, training: bool | tf.Tensor | None
  ) -> tf.Tensor:
    """Applies `dropout` to `[T, B, I]`, with one mask for all steps."""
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
    self, inputs: tf.Tensor, training: bool | tf.Tensor | None
  ) -> tf.Tensor | None:
    """Returns the factors `[B, U]` that drop out h, or None if none apply."""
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

  def compute_mask(self, inputs: Nest, mask: Nest = None) -> Nest:
    mask = tf.nest.flatten(mask)[0] if self.return_sequences else None
    if self.return_state:
      return self._with_state(mask, [None] * self._STATE_PARTS)
    return mask

  def compute_output_shape(self, input_shape: Nest) -> Nest:
    first, second, _ = tf.TensorShape(_sequence_shape(input_shape)).as_list()
    batch = second if self.time_major else first
    state = layer.shape(batch, self.units)
    if self.return_sequences:
      output = layer.shape(first, second, self.units)
    else:
      output = state
    if self.return_state:
      return self._with_state(output, [state] * self._STATE_PARTS)
    return output

  def get_config(self) -> Config:
    others = ["zero_output_for_mask"] if self.zero_output_for_mask else []
    return self._config(*rnn_arguments.NAMES, *others)
