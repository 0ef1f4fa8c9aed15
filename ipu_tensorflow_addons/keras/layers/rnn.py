"""The LSTM and GRU layers."""

from __future__ import annotations

from typing import Any, Mapping, Sequence

import tensorflow as tf
from tensorflow import keras

from ipu_tensorflow_addons._typing import (
  Activation,
  Config,
  Constraint,
  DTypeLike,
  Initializer,
  Regularizer,
)
from ipu_tensorflow_addons.compat import serialization
from ipu_tensorflow_addons.keras.layers import rnn_base
from ipu_tensorflow_addons.ops import recurrent


@serialization.register
class PopnnLSTM(rnn_base.RecurrentLayer):
  """A long short-term memory (LSTM) layer.

  It runs over B sequences of T steps, from I input features to U units.

  The weights are stock Keras's: `kernel` `[I, 4U]`, `recurrent_kernel`
  `[U, 4U]` and `biases` `[4U]`, with the gates in the order i, f, g, o. The
  state is the pair (h, c), each `[B, U]`.

  >>> layer = PopnnLSTM(5, return_sequences=True, return_state=True)
  >>> [tuple(y.shape) for y in layer(tf.ones([2, 7, 3]))]
  [(2, 7, 5), (2, 5), (2, 5)]

  Args:
    units: The size of the state, U.
    activation: `tanh`, `relu`, `sigmoid`, `softmax` or `hard_sigmoid`, or
      Keras's function of that name. The string `hard_sigmoid` is always
      `clip(0.2 * x + 0.5, 0, 1)`. Keras 3's function has the slope 1/6, and is
      `keras3_hard_sigmoid` in configs.
    recurrent_activation: The gates' activation: any of those but `relu`.
    use_bias: Whether there are `biases`.
    kernel_initializer: The initializer of `kernel`.
    recurrent_initializer: The initializer of `recurrent_kernel`.
    bias_initializer: The initializer of `biases`.
    unit_forget_bias: Whether the forget gate's biases start as ones.
    kernel_regularizer: The regularizer of `kernel`.
    recurrent_regularizer: The regularizer of `recurrent_kernel`.
    bias_regularizer: The regularizer of `biases`.
    activity_regularizer: The output's regularizer.
    kernel_constraint: The constraint on `kernel`.
    recurrent_constraint: The constraint on `recurrent_kernel`.
    bias_constraint: The constraint on `biases`.
    dropout: The rate of dropout on the inputs, with one mask for all steps.
    dropout_seed: A pair of integers that fixes the masks. See `Dropout`.
    recurrent_dropout: The rate of dropout on h, with one mask for all steps.
    implementation: 1 or 2. It makes no difference.
    return_sequences: Whether to return every step's output, or the last.
    return_state: Whether to return the final state after the output.
    go_backwards: Whether to read, and so to return, the last step first.
    stateful: Whether each call starts from the final state of the one before,
      which is kept in `states`. B must then be known.
    unroll: It makes no difference.
    partials_dtype: The dtype in which an IPU accumulates products. A host uses
      float32.
    seed: The seed of the two kernels' initializers, unless they have their own.
    time_major: Whether sequences are `[T, B, ...]` and not `[B, T, ...]`.
    options: Poplar's options for the forward pass, as a dict.
    options_bwd: Poplar's options for the backward pass.
    **kwargs: Keras's base arguments, and `zero_output_for_mask`.
  """

  _KIND = "LSTM"
  _GATES = recurrent.LSTM_GATES
  _STATE_PARTS = 2

  def __init__(
    self,
    units: int,
    activation: Activation = "tanh",
    recurrent_activation: Activation = "sigmoid",
    use_bias: bool = True,
    kernel_initializer: Initializer = "glorot_uniform",
    recurrent_initializer: Initializer = "orthogonal",
    bias_initializer: Initializer = "zeros",
    unit_forget_bias: bool = True,
    kernel_regularizer: Regularizer = None,
    recurrent_regularizer: Regularizer = None,
    bias_regularizer: Regularizer = None,
    activity_regularizer: Regularizer = None,
    kernel_constraint: Constraint = None,
    recurrent_constraint: Constraint = None,
    bias_constraint: Constraint = None,
    dropout: float = 0.0,
    dropout_seed: Sequence[int] | None = None,
    recurrent_dropout: float = 0.0,
    implementation: int = 2,
    return_sequences: bool = False,
    return_state: bool = False,
    go_backwards: bool = False,
    stateful: bool = False,
    unroll: bool = False,
    partials_dtype: DTypeLike = tf.float32,
    seed: int | None = None,
    time_major: bool = False,
    options: Mapping[str, Any] | None = None,
    options_bwd: Mapping[str, Any] | None = None,
    **kwargs: Any,
  ) -> None:
    super().__init__(
      units=units,
      activation=activation,
      recurrent_activation=recurrent_activation,
      use_bias=use_bias,
      kernel_initializer=kernel_initializer,
      recurrent_initializer=recurrent_initializer,
      bias_initializer=bias_initializer,
      kernel_regularizer=kernel_regularizer,
      recurrent_regularizer=recurrent_regularizer,
      bias_regularizer=bias_regularizer,
      activity_regularizer=activity_regularizer,
      kernel_constraint=kernel_constraint,
      recurrent_constraint=recurrent_constraint,
      bias_constraint=bias_constraint,
      dropout=dropout,
      dropout_seed=dropout_seed,
      recurrent_dropout=recurrent_dropout,
      implementation=implementation,
      return_sequences=return_sequences,
      return_state=return_state,
      go_backwards=go_backwards,
      stateful=stateful,
      unroll=unroll,
      partials_dtype=partials_dtype,
      seed=seed,
      time_major=time_major,
      options=options,
      options_bwd=options_bwd,
      **kwargs,
    )
    self.unit_forget_bias = unit_forget_bias

  def _bias_shape(self) -> list[int]:
    return [self._GATES * self.units]

  def _initial_bias(
    self, shape: Sequence[int], dtype: DTypeLike | None = None
  ) -> tf.Tensor:
    initializer = keras.initializers.get(self.bias_initializer)
    if not self.unit_forget_bias:
      return initializer(shape, dtype)
    input_gate = initializer((self.units,), dtype)
    forget_gate = tf.ones([self.units], dtype)
    other_gates = initializer((2 * self.units,), dtype)
    return tf.concat([input_gate, forget_gate, other_gates], axis=0)

  def state_shape(self, batch_size: int) -> tuple[list[int], list[int]]:
    """Returns the shapes of h and c."""
    return [batch_size, self.units], [batch_size, self.units]

  def get_config(self) -> Config:
    return {**super().get_config(), "unit_forget_bias": self.unit_forget_bias}


@serialization.register
class PopnnGRU(rnn_base.RecurrentLayer):
  """A gated recurrent unit (GRU) layer.

  It runs over B sequences of T steps, from I input features to U units.

  The weights are stock Keras's: `kernel` `[I, 3U]`, `recurrent_kernel`
  `[U, 3U]` and `biases`, with the gates in the order z, r, n. The state is h,
  `[B, U]`. The arguments that are not below are those of `PopnnLSTM`.

  >>> tuple(PopnnGRU(5)(tf.ones([2, 7, 3])).shape)
  (2, 5)

  Args:
    reset_after: Whether the reset gate applies after the recurrent product.
      If so, `biases` is `[2, 3U]`, with a row for each product. If not, it is
      `[3U]`.
  """

  _KIND = "GRU"
  _GATES = recurrent.GRU_GATES
  _STATE_PARTS = 1

  def __init__(
    self,
    units: int,
    activation: Activation = "tanh",
    recurrent_activation: Activation = "sigmoid",
    use_bias: bool = True,
    kernel_initializer: Initializer = "glorot_uniform",
    recurrent_initializer: Initializer = "orthogonal",
    bias_initializer: Initializer = "zeros",
    kernel_regularizer: Regularizer = None,
    recurrent_regularizer: Regularizer = None,
    bias_regularizer: Regularizer = None,
    activity_regularizer: Regularizer = None,
    kernel_constraint: Constraint = None,
    recurrent_constraint: Constraint = None,
    bias_constraint: Constraint = None,
    dropout: float = 0.0,
    dropout_seed: Sequence[int] | None = None,
    recurrent_dropout: float = 0.0,
    implementation: int = 2,
    return_sequences: bool = False,
    return_state: bool = False,
    go_backwards: bool = False,
    stateful: bool = False,
    unroll: bool = False,
    reset_after: bool = True,
    seed: int | None = None,
    partials_dtype: DTypeLike = tf.float32,
    time_major: bool = False,
    options: Mapping[str, Any] | None = None,
    options_bwd: Mapping[str, Any] | None = None,
    **kwargs: Any,
  ) -> None:
    super().__init__(
      units=units,
      activation=activation,
      recurrent_activation=recurrent_activation,
      use_bias=use_bias,
      kernel_initializer=kernel_initializer,
      recurrent_initializer=recurrent_initializer,
      bias_initializer=bias_initializer,
      kernel_regularizer=kernel_regularizer,
      recurrent_regularizer=recurrent_regularizer,
      bias_regularizer=bias_regularizer,
      activity_regularizer=activity_regularizer,
      kernel_constraint=kernel_constraint,
      recurrent_constraint=recurrent_constraint,
      bias_constraint=bias_constraint,
      dropout=dropout,
      dropout_seed=dropout_seed,
      recurrent_dropout=recurrent_dropout,
      implementation=implementation,
      return_sequences=return_sequences,
      return_state=return_state,
      go_backwards=go_backwards,
      stateful=stateful,
      unroll=unroll,
      partials_dtype=partials_dtype,
      seed=seed,
      time_major=time_major,
      options=options,
      options_bwd=options_bwd,
      **kwargs,
    )
    self.reset_after = reset_after

  def _bias_shape(self) -> list[int]:
    width = self._GATES * self.units
    return [2, width] if self.reset_after else [width]

  def state_shape(self, batch_size: int) -> list[int]:
    """Returns the shape of h."""
    return [batch_size, self.units]

  def get_config(self) -> Config:
    return {**super().get_config(), "reset_after": self.reset_after}


LSTM = PopnnLSTM
GRU = PopnnGRU
