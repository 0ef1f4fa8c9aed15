"""The base class that programs know the layers by."""

from ipu_tensorflow_addons.compat import layer


class IPULayer(layer.Layer):
  """The base of the recurrent, normalization and embedding layers."""
