"""CTC's loss, whose passes over the lattice are in cc/ctc.h."""

from __future__ import annotations

import dataclasses

import tensorflow as tf

from ipu_tensorflow_addons.backends.native import library, operations
from ipu_tensorflow_addons.backends.native.operations import Tensors
from ipu_tensorflow_addons.backends.portable import ctc_loss as portable

# A setting is a float32, which holds every class up to this one.
_MAX_BLANK = 2**24


@dataclasses.dataclass(frozen=True)
class _Likelihood(operations.Kernel):
  NAME, INPUTS, DIFFERENTIABLE = "ctc", 4, 1

  blank: float

  def plain(self, inputs: Tensors) -> Tensors:
    return [portable.log_likelihood(int(self.blank), *inputs)]

  def output_shapes(self, inputs: Tensors) -> list[tf.TensorShape]:
    return [inputs[0].shape[1:2]]


def _log_likelihood(
  blank: int, log_probs: tf.Tensor, *others: tf.Tensor
) -> tf.Tensor:
  if blank > _MAX_BLANK or not library.serves(log_probs.dtype):
    return portable.log_likelihood(blank, log_probs, *others)
  integers = [tf.cast(x, tf.int32) for x in others]
  return operations.run(_Likelihood(blank), log_probs, *integers)[0]


def ctc_loss(
  labels: tf.Tensor,
  data: tf.Tensor,
  label_lengths: tf.Tensor,
  data_lengths: tf.Tensor,
  blank: int,
  from_logits: bool,
) -> tf.Tensor:
  return portable.ctc_loss(
    labels,
    data,
    label_lengths,
    data_lengths,
    blank,
    from_logits,
    _log_likelihood,
  )
