"""Keras layers that use Poplar on an IPU, and stock TensorFlow elsewhere."""

from ipu_tensorflow_addons.keras.layers.assume_equal_across_replicas import (
  AssumeEqualAcrossReplicas,
)
from ipu_tensorflow_addons.keras.layers.ctc import (
  CTCInferenceLayer,
  CTCLoss,
  CTCPredictionsLayer,
)
from ipu_tensorflow_addons.keras.layers.dense import Dense, SerialDense
from ipu_tensorflow_addons.keras.layers.dropout import Dropout
from ipu_tensorflow_addons.keras.layers.effective_transformer import (
  EffectiveTransformer,
)
from ipu_tensorflow_addons.keras.layers.embedding_lookup import Embedding
from ipu_tensorflow_addons.keras.layers.f8_convert import (
  ConvertFromF8,
  ConvertToF8,
)
from ipu_tensorflow_addons.keras.layers.normalization import (
  GroupNorm,
  GroupNormalization,
  InstanceNorm,
  InstanceNormalization,
  LayerNorm,
  LayerNormalization,
)
from ipu_tensorflow_addons.keras.layers.recomputation import (
  RecomputationCheckpoint,
)
from ipu_tensorflow_addons.keras.layers.rnn import (
  GRU,
  LSTM,
  PopnnGRU,
  PopnnLSTM,
)

__all__ = [
  "GRU",
  "LSTM",
  "AssumeEqualAcrossReplicas",
  "CTCInferenceLayer",
  "CTCLoss",
  "CTCPredictionsLayer",
  "ConvertFromF8",
  "ConvertToF8",
  "Dense",
  "Dropout",
  "EffectiveTransformer",
  "Embedding",
  "GroupNorm",
  "GroupNormalization",
  "InstanceNorm",
  "InstanceNormalization",
  "LayerNorm",
  "LayerNormalization",
  "PopnnGRU",
  "PopnnLSTM",
  "RecomputationCheckpoint",
  "SerialDense",
]
