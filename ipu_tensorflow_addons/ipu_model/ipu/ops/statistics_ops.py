"""`ipu.statistics_ops`: histograms, which have no gradient."""

from __future__ import annotations

import tensorflow as tf

from ipu_tensorflow_addons._typing import TensorLike
from ipu_tensorflow_addons.ipu_model.ipu.ops import _guards


def histogram(
  inputs: TensorLike, levels: TensorLike, absolute_of_input: bool = False
) -> tf.Tensor:
  """Counts the inputs between each two levels, and beyond either end.

  Args:
    inputs: `[N]`.
    levels: `[L]`, ascending. An input that equals one goes in the bin above it.
    absolute_of_input: Whether to count magnitudes.

  Returns:
    `[L + 1]`, in float32.
  """
  inputs = tf.convert_to_tensor(inputs)
  levels = tf.convert_to_tensor(levels, dtype_hint=inputs.dtype)
  for name, tensor in (("inputs", inputs), ("levels", levels)):
    if tensor.dtype not in _guards.FLOATS:
      raise ValueError(
        "Only float16 and float32 types are supported for a histogram, but "
        f"`{name}` is {tensor.dtype.name}."
      )
  if inputs.shape.rank != 1 or levels.shape.rank != 1:
    raise ValueError(
      "A histogram expects rank-1 tensor inputs, but was given "
      f"{inputs.shape} and {levels.shape}. Flatten them."
    )
  inputs = _guards.check_input(inputs, "histogram")
  levels = _guards.check_input(levels, "This histogram", [inputs.dtype])
  values = tf.abs(inputs) if absolute_of_input else inputs
  bins = tf.searchsorted(
    tf.cast(levels, tf.float32), tf.cast(values, tf.float32), side="right"
  )
  counts = tf.math.unsorted_segment_sum(
    tf.ones_like(bins), bins, levels.shape.num_elements() + 1
  )
  return _guards.without_gradient(
    tf.cast(counts, tf.float32), "IpuHistogram", inputs
  )


def histogram_update(
  hist: TensorLike,
  inputs: TensorLike,
  levels: TensorLike,
  absolute_of_input: bool = False,
) -> tf.Tensor:
  """Returns `hist` plus the `histogram` of the inputs. It assigns nothing."""
  hist = tf.convert_to_tensor(hist)
  if hist.dtype != tf.float32:
    raise ValueError(f"hist must be of float32 type, but is {hist.dtype.name}.")
  counts = histogram(inputs, levels, absolute_of_input)
  if hist.shape != counts.shape:
    raise ValueError(
      f"The shapes are incompatible: hist is {hist.shape}, and must have one "
      "more bin than there are levels."
      if hist.shape.rank == 1
      else f"A histogram expects rank-1 tensor inputs, not {hist.shape}."
    )
  return hist + counts


def histogram_normalize(hist: TensorLike) -> tf.Tensor:
  """Returns each bin's share of the total."""
  return hist / tf.reduce_sum(hist, axis=0)


def fixed_width_bins(inputs: TensorLike, n_bins: int) -> tf.Tensor:
  """Returns `n_bins` evenly spaced levels, from the least input to the most."""
  ends = tf.reduce_min(inputs), tf.reduce_max(inputs)
  if ends[0].dtype != tf.float16:
    return tf.linspace(*ends, n_bins)
  # The distance between them may be beyond float16.
  levels = tf.linspace(*(tf.cast(end, tf.float32) for end in ends), n_bins)
  return tf.cast(levels, tf.float16)
