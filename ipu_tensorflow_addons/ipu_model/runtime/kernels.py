"""Edits the operations that an IPU has, and TensorFlow's CPU kernels lack.

Without oneDNN those are the forms with channels first, dilations or unequal
strides, and the gradients of grouped convolutions. XLA has them all.
"""

from __future__ import annotations

import tensorflow as tf

from ipu_tensorflow_addons.compat import tf_internals
from ipu_tensorflow_addons.compat.tf_internals import NodeDef
from ipu_tensorflow_addons.ipu_model.runtime import library

_WITH_LAYOUT = ("AvgPool", "Conv", "Depthwise", "MaxPool")
_GRADIENTS = ("Conv2DBackpropFilter", "Conv2DBackpropInput")


def may_be_missing(node: NodeDef) -> bool:
  """Returns whether the CPU may have no kernel for a node."""
  if node.op in ("DepthToSpace", "SpaceToDepth"):
    return node.attr["data_format"].s != b"NHWC"
  if not (_has_rare_form(node) or node.op in _GRADIENTS):
    return False
  has_onednn = tf_internals.is_onednn_enabled
  return not (has_onednn and has_onednn())


def supply(node: NodeDef, editor: library.Editor) -> None:
  if may_be_missing(node):
    function = (
      _with_xla_if_grouped
      if node.op in _GRADIENTS and not _has_rare_form(node)
      else _with_xla
    )
    editor.replace(node, function)


def _has_rare_form(node: NodeDef) -> bool:
  if not (node.op.startswith(_WITH_LAYOUT) and "data_format" in node.attr):
    return False
  dilations = node.attr["dilations"].list.i if "dilations" in node.attr else ()
  strides = set(node.attr["strides"].list.i[1:3])
  return (
    node.attr["data_format"].s.startswith(b"NC")
    or any(rate > 1 for rate in dilations)
    or (node.op.startswith("Depthwise") and len(strides) > 1)
  )


def _with_xla(
  operation: library.Operation, *inputs: tf.Tensor
) -> list[tf.Tensor]:
  compiled = tf.function(
    lambda *xs: operation.apply(*xs), jit_compile=True, autograph=False
  )
  return compiled(*inputs)


def _with_xla_if_grouped(
  operation: library.Operation, *inputs: tf.Tensor
) -> list[tf.Tensor]:
  # Each is given the shape of what it is the gradient of, in that one's place.
  image, kernel, _ = inputs
  if operation.type.endswith("Input"):
    kernel = tf.shape(kernel)
  else:
    image = tf.shape(image)
  return tf.cond(
    tf.equal(image[-1], kernel[-2]),
    lambda: operation.apply(*inputs),
    lambda: _with_xla(operation, *inputs),
  )
