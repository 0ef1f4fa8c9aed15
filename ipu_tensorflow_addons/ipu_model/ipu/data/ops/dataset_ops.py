"""`ipu.data.ops.dataset_ops`: a dataset that reads ahead in runs."""

from __future__ import annotations

import tensorflow as tf

from ipu_tensorflow_addons._typing import Nest, TensorLike


class BufferDataset(tf.compat.v2.data.Dataset):
  """Passes elements on singly, but drops a last run that is incomplete."""

  def __init__(
    self, input_dataset: tf.data.Dataset, buffer_size: TensorLike
  ) -> None:
    size = tf.cast(buffer_size, tf.int64)
    self._elements = input_dataset.batch(size, drop_remainder=True).unbatch()
    super().__init__(self._elements._variant_tensor)

  @property
  def element_spec(self) -> Nest:
    return self._elements.element_spec

  def _inputs(self) -> list[tf.data.Dataset]:
    return [self._elements]
