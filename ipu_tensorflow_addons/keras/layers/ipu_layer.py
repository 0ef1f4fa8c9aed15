"""The base class that programs know the layers by."""

from ipu_tensorflow_addons.keras.layers import pipelines


class IPULayer(pipelines.CheckedLayer):
  """The base of the recurrent, normalization and embedding layers."""
