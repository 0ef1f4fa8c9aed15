"""Subclasses of our layers that save what Graphcore's package saves.

Each has the bare name of Graphcore's class, and only the keys of its config.
"""

import tensorflow as tf

from ipu_tensorflow_addons.keras import layers, optimizers

_RECURRENT = """units activation recurrent_activation kernel_initializer
  recurrent_initializer bias_initializer dropout dropout_seed return_sequences
  return_state stateful partials_dtype seed time_major"""
_NORM = "center scale epsilon beta_initializer gamma_initializer trainable"


def _saving(cls, keys=None, hands_on_masks=False):
  def __init__(self, *args, **kwargs):
    cls.__init__(self, *args, **kwargs)
    self.supports_masking = hands_on_masks

  def get_config(self):
    config = cls.get_config(self)
    return (
      {key: config[key] for key in keys.split()} if keys is not None else config
    )

  def call(self, inputs, training=None):
    # A copy has no mask.
    return tf.identity(cls.call(self, tf.identity(inputs), training=training))

  members = {"__init__": __init__, "get_config": get_config}
  if issubclass(cls, (layers.Dropout, layers.GroupNormalization)):
    members["call"] = call
  return type(cls.__name__, (cls,), members)


LSTM = _saving(layers.LSTM, f"{_RECURRENT} unit_forget_bias")
GRU = _saving(layers.GRU, f"{_RECURRENT} reset_after")
Dropout = _saving(layers.Dropout, "rate noise_shape seed ref")
Embedding = _saving(
  layers.Embedding,
  "input_dim output_dim embeddings_initializer serialization_factor",
)
GroupNormalization = _saving(
  layers.GroupNormalization,
  f"{_NORM} groups channels_axis strided_channel_grouping",
)
InstanceNormalization = _saving(
  layers.InstanceNormalization, f"{_NORM} channels_axis"
)
LayerNormalization = _saving(layers.LayerNormalization, f"{_NORM} axis")
RecomputationCheckpoint = _saving(layers.RecomputationCheckpoint, "")
AssumeEqualAcrossReplicas = _saving(layers.AssumeEqualAcrossReplicas, "inplace")
SerialDense = _saving(layers.SerialDense, hands_on_masks=True)
EffectiveTransformer = _saving(layers.EffectiveTransformer)
AdamIpuOptimizer = type("AdamIpuOptimizer", (optimizers.AdamIpuOptimizer,), {})
SGDIpuOptimizer = type("SGDIpuOptimizer", (optimizers.SGDIpuOptimizer,), {})
