"""Recurrent layers in the style of TensorFlow 1.

They are time-major. Each runs over T steps of B sequences, from I input
features to U units.
"""

from __future__ import annotations

from typing import Any, Mapping, Sequence

import tensorflow as tf

from ipu_tensorflow_addons._typing import (
  Activation,
  DTypeLike,
  Initializer,
  Nest,
  ShapeLike,
)
from ipu_tensorflow_addons.compat import v1
from ipu_tensorflow_addons.ops import checks, recurrent

LSTMStateTuple = v1.LSTMStateTuple


class RecurrentLayer(v1.Layer):
  """The base of the LSTMs and GRUs. `PopnnLSTM` describes the arguments."""

  _GATES: int
  built: bool

  def __init__(
    self,
    num_units: int,
    dtype: DTypeLike = tf.float32,
    partials_dtype: DTypeLike = tf.float32,
    seed: int | None = None,
    weights_initializer: Initializer = None,
    bias_initializer: Initializer = None,
    activation: Activation = "tanh",
    recurrent_activation: Activation = "sigmoid",
    return_state: bool = True,
    name: str | None = None,
    options: Mapping[str, Any] | None = None,
    options_bwd: Mapping[str, Any] | None = None,
  ) -> None:
    recurrent.check_settings(dtype, partials_dtype, options, options_bwd)
    super().__init__(dtype=tf.as_dtype(dtype).name, name=name)
    self._num_units = checks.positive_integer("num_units", num_units)
    self._seed = seed
    self._weights_initializer = weights_initializer
    self._bias_initializer = bias_initializer
    self._return_state = return_state
    self._activation = recurrent.activation_name(activation)
    self._recurrent_activation = recurrent.activation_name(recurrent_activation)
    self._partials_dtype = tf.as_dtype(partials_dtype)
    self._options = options
    self._options_bwd = options_bwd

  @property
  def num_layers(self) -> int:
    """Always 1."""
    return 1

  @property
  def num_units(self) -> int:
    """The size of the state, U."""
    return self._num_units

  @property
  def saveable(self) -> bool:
    """Always false, since the variables need no special saver."""
    return False

  @property
  def input_size(self) -> int:
    """The number of input features, I."""
    if not self.built:
      raise ValueError(
        f"{type(self).__name__} has not been built. Call it first."
      )
    return self.kernel.shape.as_list()[0] - self.num_units

  @property
  def canonical_weight_shape(self) -> list[int]:
    """The shape of `kernel`."""
    if not self.built:
      raise RuntimeError(
        "canonical_weight_shape was invoked before input shape is known. "
        "Call the layer first."
      )
    return self.kernel.shape.as_list()

  @property
  def canonical_bias_shapes(self) -> list[int]:
    """The shape of `biases`."""
    return [self._GATES, self.num_units]

  def build(self, input_shape: ShapeLike) -> None:
    if self.built:
      return
    rows = recurrent.input_size(input_shape) + self.num_units
    initializer = self._weights_initializer
    if initializer is None:
      initializer = tf.compat.v1.glorot_uniform_initializer(self._seed)
    self.kernel = self.add_weight(
      "kernel", [rows, self._GATES * self.num_units], initializer=initializer
    )
    self._add_biases()
    self.built = True

  def _add_biases(self) -> None:
    self.biases = self._add_bias("biases", self.canonical_bias_shapes, 0)

  def _add_bias(
    self, name: str, shape: list[int], default: float, trainable: bool = True
  ) -> tf.Variable:
    """Adds a bias, which starts as `default` if there is no initializer."""
    initializer = self._bias_initializer
    if initializer is None:
      initializer = tf.compat.v1.constant_initializer(default)
    return self.add_weight(
      name, shape, initializer=initializer, trainable=trainable
    )

  def _run(
    self,
    inputs: tf.Tensor,
    state: Sequence[tf.Tensor] | None,
    training: bool,
    bias: tf.Tensor,
    recurrent_bias: tf.Tensor | None = None,
    **sequences: Any,
  ) -> tuple[tf.Tensor, tuple[tf.Tensor, ...]]:
    """Returns the outputs, `[T, B, U]`, and the final `(h, c)` or `(h,)`.

    `sequences` may give `lengths`, `[B]`, and `attention`, `[T, B]`.
    """
    kernel, recurrent_kernel = tf.split(
      self.kernel, [self.input_size, self.num_units]
    )
    cell = recurrent.Cell(
      kernel,
      recurrent_kernel,
      tf.reshape(bias, [-1]),
      None if recurrent_bias is None else tf.reshape(recurrent_bias, [-1]),
      self._activation,
      self._recurrent_activation,
      self._partials_dtype,
      self._options,
      self._options_bwd,
    )
    inputs = tf.cast(inputs, self.dtype)
    return recurrent.run(
      cell, inputs, state, training=training is not False, **sequences
    )


class PopnnLSTM(RecurrentLayer):
  """An LSTM whose variables come from `get_variable` in the layer's scope.

  They are `kernel`, `[I + U, 4U]` with the inputs' rows first, and `biases`,
  `[4, U]`, in the gate order i, f, g, o. The state is `LSTMStateTuple(c, h)`,
  in the opposite order to the Keras layer's.

  >>> outputs, state = PopnnLSTM(5)(tf.ones([7, 2, 3]))
  >>> tuple(outputs.shape), tuple(state.c.shape)
  ((7, 2, 5), (2, 5))

  Args:
    num_units: The size of the state, U.
    dtype: A float type. Poplar has only float16 and float32.
    partials_dtype: The dtype in which an IPU accumulates products. A host uses
      float32.
    seed: The seed of the default `weights_initializer`.
    weights_initializer: The initializer of `kernel`. Glorot uniform by default.
    bias_initializer: The initializer of `biases`. Zeros by default.
    activation: `tanh`, `relu`, `sigmoid`, `softmax` or `hard_sigmoid`.
    recurrent_activation: The gates' activation: one of the same.
    return_state: Whether to return `(outputs, state)`, or the outputs alone.
    name: The name of the variable scope.
    options: Poplar's options for the forward pass, as a dict.
    options_bwd: Poplar's options for the backward pass.
  """

  _GATES = recurrent.LSTM_GATES

  def state_shape(self, batch_size: int) -> tuple[list[int], list[int]]:
    """Returns the shapes of c and h."""
    return [batch_size, self.num_units], [batch_size, self.num_units]

  def call(
    self, inputs: tf.Tensor, initial_state: Nest = None, training: bool = True
  ) -> Nest:
    """Runs the layer over B sequences of T steps.

    Args:
      inputs: `[T, B, I]`.
      initial_state: An `LSTMStateTuple(c, h)`, each `[B, U]`. Zeros by default.
      training: Whether an IPU keeps what it needs for the gradient.

    Returns:
      The outputs, `[T, B, U]`. With `return_state`, a pair of them and the
      final state.
    """
    return self._lstm(inputs, None, initial_state, training)

  def _lstm(
    self,
    inputs: tf.Tensor,
    seq_len: tf.Tensor | None,
    state: Nest,
    training: bool,
  ) -> Nest:
    if state is not None:
      # There is more than one LSTMStateTuple class.
      if getattr(state, "_fields", None) != ("c", "h"):
        raise ValueError(
          f"Invalid initial_state type {type(state).__name__}. Use "
          "ipu_tensorflow_addons.v1.layers.LSTMStateTuple(c, h)."
        )
      state = (state.h, state.c)
    outputs, (h, c) = self._run(
      inputs, state, training, self.biases, lengths=seq_len
    )
    return (outputs, LSTMStateTuple(c, h)) if self._return_state else outputs


class PopnnDynamicLSTM(PopnnLSTM):
  """A `PopnnLSTM` for sequences of different lengths.

  >>> outputs, _ = PopnnDynamicLSTM(1)(tf.ones([3, 1, 2]), tf.constant([2]))
  >>> (outputs[:, 0, 0] == 0).numpy().tolist()
  [False, False, True]
  """

  def call(  # type: ignore[override]
    self,
    inputs: tf.Tensor,
    seq_len: tf.Tensor,
    initial_state: Nest = None,
    training: bool = True,
  ) -> Nest:
    """Runs the layer as `PopnnLSTM` does, up to each sequence's length.

    `seq_len` is `[B]`. Beyond it, the outputs are zero and the state stays.
    """
    return self._lstm(inputs, seq_len, initial_state, training)


class PopnnGRU(RecurrentLayer):
  """A GRU whose variables come from `get_variable` in the layer's scope.

  They are `kernel`, `[I + U, 3U]` with the inputs' rows first, and `biases`,
  `[3, U]`, in the gate order z, r, n. The state is `[B, U]`. The arguments that
  are not below are those of `PopnnLSTM`.

  >>> outputs, state = PopnnGRU(5)(tf.ones([7, 2, 3]))
  >>> tuple(outputs.shape), tuple(state.shape)
  ((7, 2, 5), (2, 5))

  Args:
    reset_after: Whether the reset gate applies after the recurrent product.
      If so, `biases` is `[3, 2, U]`, with a row for each product.
  """

  _GATES = recurrent.GRU_GATES

  def __init__(
    self,
    num_units: int,
    dtype: DTypeLike = tf.float32,
    partials_dtype: DTypeLike = tf.float32,
    seed: int | None = None,
    weights_initializer: Initializer = None,
    bias_initializer: Initializer = None,
    activation: Activation = "tanh",
    recurrent_activation: Activation = "sigmoid",
    return_state: bool = True,
    name: str | None = None,
    reset_after: bool = False,
    options: Mapping[str, Any] | None = None,
    options_bwd: Mapping[str, Any] | None = None,
  ) -> None:
    super().__init__(
      num_units=num_units,
      dtype=dtype,
      partials_dtype=partials_dtype,
      seed=seed,
      weights_initializer=weights_initializer,
      bias_initializer=bias_initializer,
      activation=activation,
      recurrent_activation=recurrent_activation,
      return_state=return_state,
      name=name,
      options=options,
      options_bwd=options_bwd,
    )
    self._reset_after = reset_after

  @property
  def canonical_bias_shapes(self) -> list[int]:
    """The shape of `biases`."""
    if self._reset_after:
      return [self._GATES, 2, self.num_units]
    return [self._GATES, self.num_units]

  def state_shape(self, batch_size: int) -> list[int]:
    """Returns the shape of the state."""
    return [batch_size, self.num_units]

  def call(
    self, inputs: tf.Tensor, initial_state: Nest = None, training: bool = True
  ) -> Nest:
    """Runs the layer over B sequences of T steps.

    Args:
      inputs: `[T, B, I]`.
      initial_state: `[B, U]`. Zeros by default.
      training: Whether an IPU keeps what it needs for the gradient.

    Returns:
      The outputs, `[T, B, U]`. With `return_state`, a pair of them and the
      final state.
    """
    return self._gru(inputs, initial_state, training)

  def _biases(self) -> list[tf.Tensor]:
    """Returns the bias of the input product, and any of the recurrent one."""
    if self._reset_after:
      return tf.unstack(self.biases, axis=1)
    return [self.biases]

  def _gru(
    self, inputs: tf.Tensor, state: Nest, training: bool, **sequences: tf.Tensor
  ) -> Nest:
    state = None if state is None else [state]
    outputs, (h,) = self._run(
      inputs, state, training, *self._biases(), **sequences
    )
    return (outputs, h) if self._return_state else outputs


class PopnnDynamicGRU(PopnnGRU):
  """A `PopnnGRU` for sequences of different lengths.

  >>> layer = PopnnDynamicGRU(5, return_state=False)
  >>> lengths = tf.constant([7, 4])
  >>> tuple(layer(tf.ones([2, 7, 3]), lengths, time_major=False).shape)
  (7, 2, 5)
  """

  def call(  # type: ignore[override]
    self,
    inputs: tf.Tensor,
    seq_len: tf.Tensor,
    initial_state: Nest = None,
    training: bool = True,
    time_major: bool = True,
  ) -> Nest:
    """Runs the layer as `PopnnGRU` does, up to each sequence's length.

    `seq_len` is `[B]`. Beyond it, the outputs are zero and the state stays.
    Without `time_major` the inputs are `[B, T, I]`, but the outputs are still
    `[T, B, U]`.
    """
    if not time_major:
      inputs = tf.transpose(inputs, [1, 0, 2])
    return self._gru(inputs, initial_state, training, lengths=seq_len)


class PopnnAUGRU(PopnnGRU):
  """A `PopnnDynamicGRU` with attention on its update gate (AUGRU).

  The update gate z becomes `(1 - attention_score) * z`.

  Its biases are `bias_r_u`, `[2, U]` with the rows z and r, and `bias_c`,
  `[1, U]`. Without a `bias_initializer` they start as ones and zeros. With
  `reset_after`, both products use them. `biases` exists for checkpoints' sake,
  and is neither used nor trained.

  >>> scores, lengths = tf.fill([7, 2], 0.5), tf.constant([7, 4])
  >>> tuple(PopnnAUGRU(5)(tf.ones([7, 2, 3]), lengths, scores)[0].shape)
  (7, 2, 5)
  """

  def _add_biases(self) -> None:
    shape = self.canonical_bias_shapes
    self.biases = self._add_bias("biases", shape, 0, trainable=False)
    self._gate_biases = self._add_bias("bias_r_u", [2, self.num_units], 1)
    self._candidate_bias = self._add_bias("bias_c", [1, self.num_units], 0)

  def _biases(self) -> list[tf.Tensor]:
    stacked = tf.concat([self._gate_biases, self._candidate_bias], axis=0)
    return [stacked, stacked] if self._reset_after else [stacked]

  def call(  # type: ignore[override]
    self,
    inputs: tf.Tensor,
    seq_len: tf.Tensor,
    attention_score: tf.Tensor,
    initial_state: Nest = None,
    training: bool = True,
    time_major: bool = True,
  ) -> Nest:
    """Runs the layer as `PopnnDynamicGRU` does, with a score for each step.

    `attention_score` is `[T, B]`, or `[B, T]` without `time_major`.
    """
    if not time_major:
      inputs = tf.transpose(inputs, [1, 0, 2])
      attention_score = tf.transpose(attention_score)
    return self._gru(
      inputs,
      initial_state,
      training,
      lengths=seq_len,
      attention=attention_score,
    )
