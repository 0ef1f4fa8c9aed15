"""Refuses by name what Keras 2.6 has, and the model does not give Keras 3."""

from __future__ import annotations

from typing import Any

from ipu_tensorflow_addons.compat import KERAS_3, patching
from ipu_tensorflow_addons.ipu_model.keras2 import namespaces
from ipu_tensorflow_addons.sdk import stack

# By namespace.
NAMES = {
  "backend": """function learning_phase learning_phase_scope local_conv1d
    local_conv2d manual_variable_initialization normalize_batch_in_training
    placeholder print_tensor random_binomial reset_uids set_learning_phase""",
  "callbacks": "BaseLogger",
  "constraints": "RadialConstraint radial_constraint",
  "layers": """AbstractRNNCell DenseFeatures LocallyConnected1D
    LocallyConnected2D""",
  "metrics": "MeanRelativeError MeanTensor",
  "models": "model_from_config model_from_yaml",
  "utils": "GeneratorEnqueuer OrderedEnqueuer SequenceEnqueuer",
}
# By class.
ATTRIBUTES = {
  "Model": "save_spec state_updates to_yaml",
  "layers.Layer": """compute_output_signature finalize_state get_input_mask_at
    get_losses_for get_output_mask_at get_updates_for inbound_nodes input_mask
    name_scope outbound_nodes output_mask updates with_name_scope""",
  # Not `get_slot_names`, which TensorFlow's checkpoints call if `dir` lists it.
  "optimizers.Optimizer": "add_slot add_weight get_slot get_updates weights",
}


def message(what: str) -> str:
  return f"Keras 3 has no {what}. {stack.KERAS_2_ADVICE}"


class _RefusedAttribute:
  """Is missing, with a reason, unless a subclass or an instance has its own."""

  def __init__(self, name: str) -> None:
    self._name = name

  def __get__(self, instance: Any, owner: type) -> Any:
    if instance is None:
      return self
    raise AttributeError(message(f"`{self._name}` on a {owner.__name__}"))


def _refused_name(name: str) -> type:
  """Returns a class that can be imported or subclassed, but not called."""

  def refuse(*args: Any, **kwargs: Any) -> None:
    raise NotImplementedError(message(f"`keras.{name}`"))

  return type(name.rpartition(".")[2], (), {"__new__": refuse})


@patching.changes(
  "keras.Model",
  "keras.backend",
  "keras.callbacks",
  "keras.constraints",
  "keras.layers",
  "keras.metrics",
  "keras.models",
  "keras.optimizers",
  "keras.utils",
  when=KERAS_3,
)
def refuse_what_has_gone() -> None:
  """A program that uses one of these should learn that `tf_keras` has it."""
  for namespace, names in NAMES.items():
    for name in names.split():
      namespaces.update(
        namespace, **{name: _refused_name(f"{namespace}.{name}")}
      )
  for path, names in ATTRIBUTES.items():
    owner = patching.resolve(f"keras.{path}")
    for name in names.split():
      setattr(owner, name, _RefusedAttribute(name))
