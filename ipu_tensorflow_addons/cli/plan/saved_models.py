"""Estimates the profile of a saved model, which anyone may have written.

The model is rebuilt from its screened config, with no weights read or made, and
under limits on memory and time.
"""

from __future__ import annotations

import functools
import json
import math
import tempfile
from pathlib import Path
from typing import Any, Callable, Sequence

# First, for its check of TensorFlow. It also registers our layers.
import ipu_tensorflow_addons.keras  # noqa: F401

# isort: split
import tensorflow as tf
from tensorflow import keras

from ipu_tensorflow_addons._support import limits
from ipu_tensorflow_addons._typing import Config, Model, Variable
from ipu_tensorflow_addons.cli import errors, user_models
from ipu_tensorflow_addons.cli.plan import safe_graphs
from ipu_tensorflow_addons.compat import KERAS_3, keras_internals, tf_internals
from ipu_tensorflow_addons.compat.saving import late_keras2
from ipu_tensorflow_addons.migration import model_files, safe_configs
from ipu_tensorflow_addons.planning import checks, formats
from ipu_tensorflow_addons.planning.estimation import profiles

if KERAS_3:
  from ipu_tensorflow_addons.ipu_model.keras2 import hdf5
  from ipu_tensorflow_addons.migration import loading

MAX_BYTES = 3 * 2**30  # Beyond what TensorFlow takes to start.
# The processor time to build a model and trace it: so much for any model, and
# so much more for each call of a layer.
SECONDS = 60
SECONDS_PER_CALL = 0.25

# Some layers read their own statistics or seeds as they are built.
_MAX_STATE_ELEMENTS = 2**20
_USE_CODE = "build it with --model FILE.py:FUNCTION."


def _create_without_value(
  create: Callable[..., Variable], **arguments: Any
) -> Variable:
  """Makes a variable that has a shape and a dtype, but takes no memory.

  It is for `tf.variable_creator_scope`. A variable whose value already exists,
  or that is small and not trainable, is made as usual.
  """
  initializer = arguments.get("initial_value")
  if not callable(initializer):
    return create(**arguments)
  shape = tf.TensorShape(arguments.get("shape"))
  if not shape.is_fully_defined():
    with tf.Graph().as_default():
      shape = tf.convert_to_tensor(initializer()).shape
  is_state = not arguments.get("trainable", True)
  if is_state and math.prod(shape) <= _MAX_STATE_ELEMENTS:
    return create(**arguments)
  return tf_internals.resource_variable_ops.UninitializedVariable(
    trainable=not is_state,
    name=arguments.get("name"),
    shape=shape,
    dtype=tf.as_dtype(arguments.get("dtype") or keras.backend.floatx()),
  )


def _from_hdf5_config(config: Config) -> Model:
  """Builds a model from a config in Keras's older format."""
  package = "legacy.saving" if KERAS_3 else "saving.saved_model"
  json_utils = keras_internals.module(f"{package}.json_utils")
  config = json_utils.decode(json.dumps(config))  # Restores tuples and shapes.
  if not KERAS_3:
    return keras.models.model_from_config(config)
  options = keras_internals.module("legacy.saving.saving_options")
  reader = keras_internals.module("legacy.saving.saving_utils")
  legacy_configs = options.keras_option_scope(use_legacy_config=True)
  with hdf5.keep_every_axis.applied(), legacy_configs:
    return reader.model_from_config(config)


def _from_archive_config(config: Config) -> Model:
  """Builds a model from the config of a .keras archive."""
  serialization = keras_internals.module("saving.serialization_lib")
  with serialization.ObjectSharingScope():
    return serialization.deserialize_keras_object(config, safe_mode=True)


def _screen(path: Path, scratch: Path) -> tuple[Callable[[], Model], int]:
  """Screens a saved model, in any format.

  Args:
    path: The file or directory.
    scratch: An empty directory, which must last until the model is built.

  Returns:
    A function that safely builds the model, and its number of calls of layers.
  """
  path = model_files.locate(path)
  if not KERAS_3 and (path / model_files.SAVED_MODEL_FILE).exists():
    load = functools.partial(
      keras.models.load_model,
      str(scratch),
      compile=False,
      options=tf.saved_model.LoadOptions(experimental_skip_checkpoint=True),
    )
    return load, safe_graphs.write_screened_copy(path, scratch)
  saved = (loading if KERAS_3 else model_files).read_config(path)
  if KERAS_3 and saved.keras_2_release is not None:
    calls = safe_configs.count_calls(safe_configs.screened(saved.content, True))
    return functools.partial(loading.build_without_weights, saved), calls
  is_hdf5 = saved.format is model_files.Format.HDF5
  if not (is_hdf5 or KERAS_3 or late_keras2.IN_USE):
    raise ValueError("It is in the format of a later Keras.")
  config = safe_configs.screened(saved.content)
  build = _from_hdf5_config if is_hdf5 else _from_archive_config
  return functools.partial(build, config), safe_configs.count_calls(config)


def _root_cause(error: BaseException) -> str:
  cause = errors.root_of(error)
  if isinstance(cause, (MemoryError, tf.errors.ResourceExhaustedError)):
    return f"it needs more memory than the limit, {MAX_BYTES >> 30} GiB"
  return errors.first_sentence(cause)


def _cannot_load(error: Exception) -> ValueError:
  return ValueError(
    f"Keras cannot load it safely ({_root_cause(error)}). If it has only "
    f"weights, or code of your own, {_USE_CODE}"
  )


def _estimate(
  build: Callable[[], Model],
  batch_size: int | None,
  ipu: str,
  input_shapes: Sequence[Sequence[int]] | None,
) -> formats.ModelInfo:
  """Builds a model and traces it, turning any failure into a line of advice."""
  try:
    model = build()
  except Exception as error:
    raise _cannot_load(error) from None
  return _trace(model, batch_size, ipu, input_shapes)


def _trace(
  model: Model,
  batch_size: int | None,
  ipu: str,
  input_shapes: Sequence[Sequence[int]] | None,
) -> formats.ModelInfo:
  try:
    return profiles.estimate(model, batch_size, ipu, input_shapes)
  except checks.FormatError as error:
    raise ValueError(error) from None
  except Exception as error:
    raise ValueError(
      f"It cannot be traced ({_root_cause(error)}). Check --batch-size and "
      "--input-shape."
    ) from None


def profile(
  path: str,
  batch_size: int | None,
  ipu: str,
  input_shapes: Sequence[Sequence[int]] | None,
) -> formats.ModelInfo:
  """Returns a saved model's estimated profile.

  Args:
    path: The model's file or directory.
    batch_size: The batch size, or None for the model's own.
    ipu: The kind of IPU, such as "bow".
    input_shapes: The shape of one sample of each input, if the model leaves
      sizes open.

  Raises:
    ValueError: It cannot be loaded safely, or traced. The message is one line.
  """
  # This starts TensorFlow's threads, so that the limit leaves out their stacks.
  tf.zeros(1) + 1
  try:
    with limits.memory(MAX_BYTES), tempfile.TemporaryDirectory() as scratch:
      try:
        with limits.cpu_time(SECONDS):
          build, calls = _screen(Path(path), Path(scratch))
      except Exception as error:
        raise _cannot_load(error) from None
      time_limit = limits.cpu_time(SECONDS + SECONDS_PER_CALL * calls)
      with time_limit, tf.variable_creator_scope(_create_without_value):
        return _estimate(build, batch_size, ipu, input_shapes)
  except limits.OutOfTime as limit:
    raise ValueError(
      f"It was not traced within the limit, {limit}. If you trust it, "
      + _USE_CODE
    ) from None


def profile_from_code(
  source: Sequence[str],
  batch_size: int | None,
  ipu: str,
  input_shapes: Sequence[Sequence[int]] | None,
) -> formats.ModelInfo:
  """Does as `profile`, for the model that a user's file and function build."""
  return _trace(user_models.build(*source), batch_size, ipu, input_shapes)
