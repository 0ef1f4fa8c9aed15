"""The classes by which a program tells what kind of IPU Keras model it has.

IPU Keras makes them bases of a model's class. Here they only answer
`isinstance`, and the methods come from `methods`.
"""

from __future__ import annotations

from tensorflow import keras

from ipu_tensorflow_addons.compat import keras_internals
from ipu_tensorflow_addons.ipu_model.keras import settings


class _ExtensionType(type):
  def __instancecheck__(cls, model: object) -> bool:
    if not isinstance(model, keras.Model) or settings.of(model) is None:
      return False
    if isinstance(model, keras.Sequential):
      return issubclass(SequentialExtension, cls)
    if keras_internals.is_subclassed(model):
      return issubclass(ModelExtension, cls)
    return issubclass(FunctionalExtension, cls)


class KerasExtensionBase(metaclass=_ExtensionType):
  """Any model that was made in an `IPUStrategy`'s scope."""


class SequentialExtension(KerasExtensionBase):
  """Such a model that is a Sequential."""


class FunctionalExtension(KerasExtensionBase):
  """Such a model that was made from inputs and outputs."""


class ModelExtension(KerasExtensionBase):
  """Such a model that has a `call` of its own."""
