"""Works out the shapes and dtypes for which to trace a model."""

from __future__ import annotations

from typing import Any, Sequence, Union

import tensorflow as tf
from tensorflow import keras

from ipu_tensorflow_addons._typing import Model, Nest
from ipu_tensorflow_addons.compat import KERAS_3, keras_internals
from ipu_tensorflow_addons.planning.checks import FormatError

# For each input, the sizes of one sample. A TensorSpec also gives the dtype.
Shapes = Sequence[Union[Sequence[int], tf.TensorSpec]]


def _declared(model: Model, shapes: Shapes | None) -> Nest:
  """Returns the inputs that a model knows of, or else one for each shape."""
  nest = (
    None
    if keras_internals.is_subclassed(model)
    else keras_internals.graph_inputs(model)
  )
  nest = keras_internals.input_specs(model) if nest is None else nest
  if nest is not None:
    return nest
  if shapes is None:
    raise FormatError(
      f"The model {model.name} does not know its inputs. Give it a "
      "keras.Input, or call it once."
    )
  unknown = [tf.TensorSpec(None) for _ in shapes]
  return unknown[0] if len(unknown) == 1 else unknown


def _completed(model: Model, x: Any, name: str, given: Any) -> tf.TensorSpec:
  """Returns an input's spec, with its open sizes taken from `given`."""
  shape, dtype = tf.TensorShape(x.shape), x.dtype
  if isinstance(given, tf.TensorSpec):
    given, dtype = given.shape.as_list(), given.dtype
  if given is not None:
    wanted = tf.TensorShape([shape[0] if shape.rank else None, *given])
    if not (
      keras_internals.is_subclassed(model) or shape.is_compatible_with(wanted)
    ):
      raise FormatError(
        f"Input {name} has the shape {shape}, which {list(given)} does not "
        "fit. Give the inputs' shapes in order, each without the batch."
      )
    shape = wanted
  if not shape[1:].is_fully_defined() and shape.rank != 0:
    raise FormatError(
      f"Input {name} has the shape {shape}, and an IPU needs every size. Give "
      "them with --input-shape, or `input_shapes` in Python."
    )
  return tf.TensorSpec(shape, dtype)


def specs(model: Model, batch_size: int | None, shapes: Shapes | None) -> Nest:
  """Returns the TensorSpecs on which to trace. An open batch size is 1."""
  if not isinstance(model, keras.Model):
    raise TypeError(f"Expected a Keras model, but got {model!r}.")
  nest = _declared(model, shapes)
  flat = tf.nest.flatten(nest)
  if shapes is not None and not (
    len(shapes) == len(flat)
    and all(isinstance(s, (list, tuple, tf.TensorSpec)) for s in shapes)
  ):
    raise FormatError(
      f"The model {model.name} needs a list with a shape for each of its "
      f"{len(flat)} inputs, but got {shapes}."
    )
  # The others may have kept the batch size of their first call.
  is_declared = not (
    keras_internals.is_subclassed(model) or isinstance(model, keras.Sequential)
  )

  def spec(index: int, x: Any) -> tf.TensorSpec:
    name = getattr(x, "name", None) or str(index)
    whole = _completed(model, x, name, shapes[index] if shapes else None)
    sizes = whole.shape.as_list()
    if sizes and not (is_declared and sizes[0]):
      sizes[0] = batch_size or sizes[0] or 1
    return tf.TensorSpec(sizes, whole.dtype)

  return tf.nest.pack_sequence_as(
    nest, [spec(index, x) for index, x in enumerate(flat)]
  )


def notes(model: Model, shapes: Shapes | None) -> list[str]:
  """Returns a sentence for each thing that `specs` has to assume."""
  lacks_dtypes = keras_internals.is_subclassed(model) and (
    KERAS_3 or keras_internals.input_specs(model) is None
  )
  is_given = shapes and all(isinstance(s, tf.TensorSpec) for s in shapes)
  if is_given or not lacks_dtypes:
    return []
  return [
    "The inputs were taken to be float32. `input_shapes` can give dtypes."
  ]
