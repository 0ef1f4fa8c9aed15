"""Connectionist temporal classification: its loss, and decoding."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from ipu_tensorflow_addons._typing import Config
from ipu_tensorflow_addons.compat import serialization
from ipu_tensorflow_addons.keras.layers import pipelines
from ipu_tensorflow_addons.ops import checks, ctc


@serialization.register
class CTCLoss(pipelines.CheckedLayer):
  """Computes the loss of connectionist temporal classification (CTC).

  The loss is the mean over B sequences of `-log P(labels | data)` (Graves et
  al., 2006). Labels that no alignment can give have an infinite loss. Labels or
  lengths that are out of range raise an error in eager code, and give NaN in a
  graph. The loss of an empty batch is 0.

  >>> uniform = tf.zeros([2, 1, 2])  # 3 of its 4 paths spell the label.
  >>> one = tf.constant([1])
  >>> loss = CTCLoss(from_logits=True)(one[None], uniform, one, 2 * one)
  >>> round(float(tf.exp(-loss[0])), 4)
  0.75

  Args:
    blank_index: The blank's class. A negative one counts from the end.
    from_logits: Whether `data` holds logits, and not log-probabilities. Either
      way its gradient is the softmax minus the labels' posterior.
    **kwargs: Keras's base arguments.
  """

  def __init__(
    self, blank_index: int = 0, from_logits: bool = False, **kwargs: Any
  ) -> None:
    super().__init__(**{**kwargs, "autocast": False})
    self.blank_index = checks.integer("blank_index", blank_index)
    self.from_logits = from_logits

  def call(
    self,
    labels: tf.Tensor,
    data: tf.Tensor,
    label_length: tf.Tensor,
    data_length: tf.Tensor,
    **kwargs: Any,
  ) -> tf.Tensor:
    """Returns the loss, of shape `[1]` and with the dtype of `data`.

    Args:
      labels: `[B, L]`, up to L integer classes, padded with anything.
      data: `[T, B, C]`, the scores of C classes at each of T steps.
      label_length: `[B]`, how many labels of each sequence count.
      data_length: `[B]`, how many steps of each sequence count.
      **kwargs: Not used.
    """
    return ctc.mean_loss(
      labels,
      data,
      label_length,
      data_length,
      self.blank_index,
      self.from_logits,
    )

  def get_config(self) -> Config:
    return self._config("blank_index", "from_logits")


class _Decoder(pipelines.CheckedLayer):
  """The arguments and the beam search that the two decoders share."""

  def __init__(
    self,
    blank_index: int = 0,
    beam_width: int = 100,
    top_paths: int = 1,
    from_logits: bool = False,
    **kwargs: Any,
  ) -> None:
    super().__init__(**{**kwargs, "autocast": False})
    self.blank_index = checks.integer("blank_index", blank_index)
    self.beam_width = beam_width
    self.top_paths = top_paths
    self.from_logits = from_logits

  def _search(
    self, data: tf.Tensor, data_length: tf.Tensor
  ) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    return ctc.beam_search(
      data,
      data_length,
      self.beam_width,
      self.top_paths,
      self.blank_index,
      self.from_logits,
    )

  def get_config(self) -> Config:
    return self._config("blank_index", "beam_width", "top_paths", "from_logits")


@serialization.register
class CTCInferenceLayer(_Decoder):
  """Finds the P most probable CTC labellings, by prefix beam search.

  >>> data = tf.math.log([[[0.6, 0.4]], [[0.6, 0.4]]])
  >>> layer = CTCInferenceLayer(top_paths=2)
  >>> scores, lengths, _ = layer(data, tf.constant([2]))
  >>> [round(float(p), 2) for p in tf.exp(scores[0])], lengths.numpy().tolist()
  ([0.64, 0.36], [[1, 0]])

  Args:
    blank_index: The blank's class. A negative one counts from the end.
    beam_width: How many prefixes are kept at each step.
    top_paths: How many labellings to return, P. At most `beam_width`.
    from_logits: Whether `data` holds logits, and not log-probabilities.
    **kwargs: Keras's base arguments.
  """

  def call(
    self, data: tf.Tensor, data_length: tf.Tensor, **kwargs: Any
  ) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """Decodes B sequences.

    Args:
      data: `[T, B, C]`, the scores of C classes at each of T steps.
      data_length: `[B]`, how many steps of each sequence count.
      **kwargs: Not used.

    Returns:
      Log-probabilities `[B, P]`, lengths `[B, P]` and labels `[B, P, T]`,
      padded with the blank. The best comes first. Where there are fewer than P
      labellings, the others have a log-probability of minus infinity. A length
      out of range raises an error in eager code, and scores NaN in a graph.
    """
    return self._search(data, data_length)


@serialization.register
class CTCPredictionsLayer(_Decoder):
  """Finds the most probable CTC labelling, by prefix beam search.

  Its arguments are those of `CTCInferenceLayer`.

  >>> data = tf.one_hot([[2], [2], [0], [1]], 3, 9.0, 0.0)
  >>> layer = CTCPredictionsLayer(from_logits=True)
  >>> layer(data, tf.constant([4])).numpy().tolist()
  [[2, 1, 0, 0]]
  """

  def call(
    self, data: tf.Tensor, data_length: tf.Tensor, **kwargs: Any
  ) -> tf.Tensor:
    """Decodes B sequences.

    Args:
      data: `[T, B, C]`, the scores of C classes at each of T steps.
      data_length: `[B]`, how many steps of each sequence count.
      **kwargs: Not used.

    Returns:
      The labels, `[B, T]`, padded with the blank.
    """
    _, _, labels = self._search(data, data_length)
    return labels[:, 0]
