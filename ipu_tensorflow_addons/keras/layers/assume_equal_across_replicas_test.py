import numpy as np
import pytest
import tensorflow as tf

from ipu_tensorflow_addons.keras.layers.assume_equal_across_replicas import (
  AssumeEqualAcrossReplicas,
)
from ipu_tensorflow_addons.testing import device


@pytest.mark.parametrize("inplace", [False, True])
def test_drives_control_flow_and_has_a_gradient(inplace):
  def slope(x):
    with tf.GradientTape() as tape:
      tape.watch(x)
      positive, same = AssumeEqualAcrossReplicas(inplace)([x > 0, x])
      y = tf.cond(positive, lambda: 2 * same, lambda: 3 * same)
    return tape.gradient(y, x)

  assert [device.run(slope, np.float32(x)) for x in (1, -1)] == [2, 3]
