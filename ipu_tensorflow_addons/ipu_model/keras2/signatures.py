"""Has Keras 3 take, or refuse by name, each argument that Keras 2.6 has."""

from __future__ import annotations

import functools
from typing import Any, Mapping, NamedTuple

import keras
import numpy as np

from ipu_tensorflow_addons.compat import KERAS_3, keras_internals, patching
from ipu_tensorflow_addons.ipu_model.keras2 import (
  arguments,
  namespaces,
  refusals,
)


class Signature(NamedTuple):
  """How a function of Keras 2.6 differs from Keras 3's.

  Attributes:
    order: Its parameters, if a call by position would go wrong.
    renamed: Keras 3's names for some.
    ignored: Those that have gone, and never changed a result.
    refused: The others that have gone, with the one value that each can have.
  """

  order: str = ""
  renamed: Mapping[str, str] = {}
  ignored: str = ""
  refused: Mapping[str, Any] = {}


_QUEUE = "max_queue_size workers use_multiprocessing"
_BATCH_MAJOR = {"time_major": False}
_INITIALIZERS = """kernel_initializer bias_initializer kernel_regularizer
  bias_regularizer activity_regularizer kernel_constraint bias_constraint"""
_RECURRENT = """kernel_regularizer recurrent_regularizer bias_regularizer
  activity_regularizer kernel_constraint recurrent_constraint bias_constraint"""
_GATED = """activation recurrent_activation use_bias kernel_initializer
  recurrent_initializer bias_initializer"""
_SEQUENCE = "return_sequences return_state go_backwards stateful"
_CONV_LSTM = Signature(
  f"""filters kernel_size strides padding data_format dilation_rate {_GATED}
  unit_forget_bias {_RECURRENT} {_SEQUENCE} dropout recurrent_dropout"""
)
_SPARSE_FUNCTION = Signature("y_true y_pred from_logits axis")
_ADAM = "learning_rate beta_1 beta_2 epsilon"

# A class stands for its constructor.
TABLE = {
  "Input": Signature(refused={"type_spec": None}),
  "Model.evaluate": Signature(
    f"x y batch_size verbose sample_weight steps callbacks {_QUEUE} "
    "return_dict",
    ignored=_QUEUE,
  ),
  "Model.fit": Signature(
    f"""x y batch_size epochs verbose callbacks validation_split validation_data
    shuffle class_weight sample_weight initial_epoch steps_per_epoch
    validation_steps validation_batch_size validation_freq {_QUEUE}""",
    ignored=_QUEUE,
  ),
  "Model.predict": Signature(
    f"x batch_size verbose steps callbacks {_QUEUE}", ignored=_QUEUE
  ),
  "Model.test_on_batch": Signature(
    "x y sample_weight reset_metrics return_dict",
    refused={"reset_metrics": True},
  ),
  "Model.train_on_batch": Signature(
    "x y sample_weight class_weight reset_metrics return_dict",
    refused={"reset_metrics": True},
  ),
  "Sequential": Signature("layers name"),
  "activations.deserialize": Signature(renamed={"name": "config"}),
  "activations.relu": Signature(renamed={"alpha": "negative_slope"}),
  "callbacks.LambdaCallback": Signature(
    """on_epoch_begin on_epoch_end on_batch_begin on_batch_end on_train_begin
    on_train_end""",
    {
      "on_batch_begin": "on_train_batch_begin",
      "on_batch_end": "on_train_batch_end",
    },
  ),
  "callbacks.ModelCheckpoint": Signature(
    """filepath monitor verbose save_best_only save_weights_only mode save_freq
    options""",
    ignored="options",
    refused={"load_weights_on_restart": False},
  ),
  "callbacks.ProgbarLogger": Signature(
    "count_mode stateful_metrics", ignored="count_mode stateful_metrics"
  ),
  "layers.Conv3DTranspose": Signature(
    f"""filters kernel_size strides padding output_padding data_format
    dilation_rate activation use_bias {_INITIALIZERS}"""
  ),
  "layers.ConvLSTM1D": _CONV_LSTM,
  "layers.ConvLSTM2D": _CONV_LSTM,
  "layers.ConvLSTM3D": _CONV_LSTM,
  "layers.Embedding": Signature(
    """input_dim output_dim embeddings_initializer embeddings_regularizer
    activity_regularizer embeddings_constraint mask_zero input_length"""
  ),
  "layers.GRU": Signature(
    f"""units {_GATED} {_RECURRENT} dropout recurrent_dropout {_SEQUENCE} unroll
    time_major reset_after""",
    refused=_BATCH_MAJOR,
  ),
  "layers.InputLayer": Signature(
    "input_shape batch_size dtype input_tensor sparse name ragged type_spec",
    {"input_shape": "shape"},
    refused={"type_spec": None},
  ),
  "layers.IntegerLookup": Signature(
    """max_tokens num_oov_indices mask_token oov_token vocabulary invert
    output_mode sparse pad_to_max_tokens"""
  ),
  "layers.LSTM": Signature(
    f"""units {_GATED} unit_forget_bias {_RECURRENT} dropout recurrent_dropout
    {_SEQUENCE} time_major unroll""",
    refused=_BATCH_MAJOR,
  ),
  "layers.Layer": Signature(
    "trainable name dtype dynamic", refused={"dynamic": False}
  ),
  "layers.Layer.add_loss": Signature(
    renamed={"losses": "loss"}, ignored="inputs"
  ),
  "layers.Layer.add_weight": Signature(
    renamed={"experimental_autocast": "autocast"},
    ignored="use_resource synchronization",
  ),
  "layers.LeakyReLU": Signature(renamed={"alpha": "negative_slope"}),
  "layers.MultiHeadAttention": Signature(
    f"""num_heads key_dim value_dim dropout use_bias output_shape attention_axes
    {_INITIALIZERS}"""
  ),
  "layers.RNN": Signature(
    f"cell {_SEQUENCE} unroll time_major", refused=_BATCH_MAJOR
  ),
  "layers.RandomContrast": Signature("factor seed"),
  "layers.StringLookup": Signature(
    """max_tokens num_oov_indices mask_token oov_token vocabulary encoding
    invert output_mode sparse pad_to_max_tokens"""
  ),
  "layers.dot": Signature("inputs axes normalize"),
  "losses.Loss": Signature("reduction name"),
  "losses.SparseCategoricalCrossentropy": Signature(
    "from_logits reduction name"
  ),
  "losses.sparse_categorical_crossentropy": _SPARSE_FUNCTION,
  "metrics.Metric": Signature("name dtype"),
  "metrics.SparseCategoricalCrossentropy": Signature(
    "name dtype from_logits axis"
  ),
  "metrics.sparse_categorical_crossentropy": _SPARSE_FUNCTION,
  "optimizers.Adadelta": Signature("learning_rate rho epsilon name"),
  "optimizers.Adagrad": Signature(
    "learning_rate initial_accumulator_value epsilon name"
  ),
  "optimizers.Adam": Signature(f"{_ADAM} amsgrad name"),
  "optimizers.Adamax": Signature(f"{_ADAM} name"),
  "optimizers.Ftrl": Signature(
    """learning_rate learning_rate_power initial_accumulator_value
    l1_regularization_strength l2_regularization_strength name
    l2_shrinkage_regularization_strength beta"""
  ),
  "optimizers.Nadam": Signature(f"{_ADAM} name"),
  "optimizers.RMSprop": Signature(
    "learning_rate rho momentum epsilon centered name"
  ),
  "optimizers.SGD": Signature("learning_rate momentum nesterov name"),
  "utils.Progbar": Signature(
    "target width verbose interval stateful_metrics unit_name"
  ),
  "utils.deserialize_keras_object": Signature(
    "identifier module_objects custom_objects printable_module_name",
    {"identifier": "config"},
  ),
  "utils.get_source_inputs": Signature(
    "tensor layer node_index", refused={"layer": None, "node_index": None}
  ),
  "utils.load_img": Signature(
    "path grayscale color_mode target_size interpolation",
    refused={"grayscale": False},
  ),
  "utils.model_to_dot": Signature(refused={"layer_range": None}),
  "utils.plot_model": Signature(refused={"layer_range": None}),
  "utils.serialize_keras_object": Signature(renamed={"instance": "obj"}),
}


@patching.changes(
  "keras.Model",
  "keras.activations",
  "keras.callbacks",
  "keras.layers",
  "keras.losses",
  "keras.metrics",
  "keras.optimizers",
  "keras.utils",
  when=KERAS_3,
)
def accept_keras_2_signatures() -> None:
  """Keras 3 has reordered, renamed or dropped the arguments in a table."""
  for name, signature in TABLE.items():
    owner, attribute = patching.locate(f"keras.{name}")
    if isinstance(getattr(owner, attribute), type):
      owner, attribute = getattr(owner, attribute), "__init__"
    is_method, original = isinstance(owner, type), getattr(owner, attribute)
    patching.wrap(
      owner, attribute, functools.partial(_call, name, signature, is_method)
    )
    if not is_method:
      namespace = name.rpartition(".")[0]
      namespaces.update(namespace, **{attribute: getattr(owner, attribute)})
      _register(namespace, getattr(owner, attribute), original)
  namespaces.update("layers", Input=keras.Input)


def _register(
  namespace: str, wrapper: patching.Function, original: patching.Function
) -> None:
  """Has Keras save a function's wrapper by its name, and load that by it."""
  if namespace not in ("activations", "losses", "metrics"):
    return
  names = keras_internals.module("api_export").REGISTERED_OBJS_TO_NAMES
  names[wrapper] = names[original]
  built_in = keras_internals.module(namespace)
  built_in.ALL_OBJECTS.add(wrapper)
  built_in.ALL_OBJECTS_DICT[original.__name__] = wrapper


def _call(
  name: str,
  signature: Signature,
  is_method: bool,
  function: patching.Function,
  /,
  *args: Any,
  **kwargs: Any,
) -> Any:
  order, given = signature.order.split(), args[is_method:]
  # More than Keras 2 has parameters for can only be meant for Keras 3.
  if 0 < len(given) <= len(order):
    args, kwargs = args[:is_method], arguments.as_keywords(order, given, kwargs)
  for parameter in signature.ignored.split():
    kwargs.pop(parameter, None)
  for parameter, only in signature.refused.items():
    if kwargs.pop(parameter, only) != only:
      raise NotImplementedError(refusals.message(f"`{parameter}` in {name}"))
  renamed = {signature.renamed.get(key, key): x for key, x in kwargs.items()}
  return function(*args, **renamed)


@patching.wraps("keras.Model.__init__", when=KERAS_3)
def ignore_a_lone_argument(
  init: patching.Function, model: keras.Model, *args: Any, **kwargs: Any
) -> None:
  """Keras 2 lets a subclass call `super().__init__(self)`."""
  is_lone = len(args) == 1 and "outputs" not in kwargs
  init(model, *(() if is_lone else args), **kwargs)


@patching.changes("keras.utils.to_categorical", when=KERAS_3)
def give_categories_a_dtype() -> None:
  """Keras 2 makes one-hot arrays in a dtype, which by default is float32."""

  def to_categorical(
    original: patching.Function,
    y: Any = None,
    num_classes: int | None = None,
    dtype: str = "float32",
    x: Any = None,
  ) -> Any:
    result = original(x if y is None else y, num_classes)
    return result.astype(dtype) if isinstance(result, np.ndarray) else result

  patching.wrap(keras.utils, "to_categorical", to_categorical)
  namespaces.update("utils", to_categorical=keras.utils.to_categorical)
