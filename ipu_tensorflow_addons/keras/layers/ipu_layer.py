"""`IPULayer`, the base class that Graphcore's package gives its layers."""

from ipu_tensorflow_addons.keras.layers import pipelines


class IPULayer(pipelines.CheckedLayer):
  """The base of the recurrent, normalization and embedding layers."""
