"""CTC's loss and beam search on Poplar."""

from __future__ import annotations

import tensorflow as tf


def ctc_loss(
  labels: tf.Tensor,
  data: tf.Tensor,
  label_lengths: tf.Tensor,
  data_lengths: tf.Tensor,
  blank: int,
  from_logits: bool,
) -> tf.Tensor:
  """Returns `[B]`, each sequence's loss, in the dtype of the data."""
  from tensorflow.python.ipu.ops import nn_ops

  loss = nn_ops.ctc_loss_v2 if from_logits else nn_ops.ctc_loss_with_log_probs
  # The gradient has the loss's dtype, so the loss must have the data's.
  return loss(labels, data, label_lengths, data_lengths, blank)


def beam_search(
  data: tf.Tensor,
  lengths: tf.Tensor,
  width: int,
  top_paths: int,
  blank: int,
  from_logits: bool,
) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
  """Returns the best labellings' log-probabilities, lengths and labels."""
  from tensorflow.python.ipu.ops import nn_ops

  search = (
    nn_ops.ctc_beam_search_decoder
    if from_logits
    else nn_ops.ctc_beam_search_decoder_with_log_probs
  )
  return search(
    data, lengths, beam_width=width, top_paths=top_paths, blank_index=blank
  )
