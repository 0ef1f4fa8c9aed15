"""Follows the flags that put synthetic data in place of the host's."""

from __future__ import annotations

import tensorflow as tf

from ipu_tensorflow_addons.compat.tf_internals import NodeDef
from ipu_tensorflow_addons.ipu_model.runtime import errors, library
from ipu_tensorflow_addons.sdk import flags


def is_used_for(category: str) -> bool:
  """Returns whether the flags ask for it, as in "infeed" or "parameters"."""
  values = flags.from_environment()
  named = str(values["synthetic_data_categories"]).lower().split(",")
  return bool(values["use_synthetic_data"]) or category in named


def check() -> None:
  """Refuses flags under which a program would show numbers that differ here."""
  has_values = flags.from_environment()["synthetic_data_initializer"]
  for category in ("parameters", "hostembedding"):
    if has_values and is_used_for(category) and not is_used_for("outfeed"):
      raise errors.unimplemented(
        f"The IPU model cannot fill synthetic {category}. Take that category, "
        "or --synthetic_data_initializer, out of TF_POPLAR_FLAGS."
      )


def fill_infeeds(node: NodeDef, editor: library.Editor) -> None:
  """Has an infeed give synthetic data, and leave its dataset unread."""
  if node.op == "IteratorGetNext" and is_used_for("infeed"):
    initializer = flags.from_environment()["synthetic_data_initializer"]
    editor.replace(node, _element, str(initializer).lower())


def _element(
  operation: library.Operation, initializer: str, iterator: tf.Tensor
) -> list[tf.Tensor]:
  def values(shape: tf.TensorShape) -> tf.Tensor:
    if initializer in ("random", "uniform"):
      return tf.random.uniform(shape)
    if initializer == "normal":
      return tf.random.normal(shape)
    return tf.fill(shape, float(initializer or 0))

  attributes = operation.node.attr
  return [
    tf.cast(values(tf.TensorShape(shape)), tf.as_dtype(dtype))
    for shape, dtype in zip(
      attributes["output_shapes"].list.shape,
      attributes["output_types"].list.type,
    )
  ]
