import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from ipu_tensorflow_addons.keras.layers.f8_convert import (
  ConvertFromF8,
  ConvertToF8,
)
from ipu_tensorflow_addons.ops import f8_ops
from ipu_tensorflow_addons.ops.f8_ops import Format, create_metadata
from ipu_tensorflow_addons.testing import device, marks, properties
from ipu_tensorflow_addons.testing.reference import f8 as reference

CODES = np.arange(256, dtype=np.uint8)


def encode(values, metadata):
  return device.run(ConvertToF8(), values, np.uint8(metadata))[0]


def test_published_values():
  assert create_metadata(Format.F143) == 0x80
  assert create_metadata(Format.F152, -1) == 0x3F
  values = np.array([7, 7.25, 7.5, 7.75, 8.5, 9, 9.5], np.float32)
  assert encode(values, 0x80).tolist() == [
    0x56,
    0x56,
    0x57,
    0x58,
    0x58,
    0x59,
    0x5A,
  ]
  for metadata, limits in [(0x80, [2**-10, 240]), (0, [2**-17, 57344])]:
    assert (
      ConvertFromF8()([CODES[[1, 127]], metadata]).numpy().tolist() == limits
    )


@pytest.mark.parametrize("metadata", [0x80, 0x83, 0x00, 0x3B])
def test_every_float16_goes_to_its_nearest_code(metadata):
  values = np.arange(2**16, dtype=np.uint16).view(np.float16)
  np.testing.assert_array_equal(
    encode(values, metadata), reference.encode(values, metadata)
  )


def check_every_code_survives_float32(fmt, scale):
  metadata = create_metadata(fmt, scale)
  values = device.run(ConvertFromF8(tf.float32), [CODES, np.uint8(metadata)])
  np.testing.assert_array_equal(values, reference.table(metadata))
  np.testing.assert_array_equal(encode(values, metadata), CODES)


@pytest.mark.parametrize(
  ("fmt", "scale"), [(Format.F143, 31), (Format.F152, -32)]
)
def test_every_code_survives_float32_at_the_extreme_scales(fmt, scale):
  check_every_code_survives_float32(fmt, scale)


@marks.exhaustive
@properties.quick
@given(fmt=st.sampled_from(Format), scale=st.integers(-32, 31))
def test_every_code_survives_float32_at_any_scale(fmt, scale):
  check_every_code_survives_float32(fmt, scale)


@pytest.mark.parametrize("jit_compile", [False, True])
def test_float32_is_rounded_to_float16_first(jit_compile):
  # Just above a tie, onto which float16 rounds it.
  convert = tf.function(
    lambda x: ConvertToF8()(x, 0x80)[0], jit_compile=jit_compile
  )
  assert convert(tf.constant([7.2501, 1e30, -1e-30])).numpy().tolist() == [
    0x56,
    0x7F,
    0,
  ]


def test_quarter_tensor():
  packed = f8_ops.QuarterTensor(tf.Variable(CODES[:2]), tf.Variable(CODES[0]))
  packed.assign(f8_ops.convert_to_f8([7.0, 9.0], 0x80))
  data, metadata = packed.numpy()
  assert (data.tolist(), metadata) == ([0x56, 0x59], 0x80)
  assert (packed.shape, packed.dtype) == ([2], tf.uint8)
  with pytest.raises(TypeError, match="only uint8 are supported"):
    f8_ops.QuarterTensor(np.ones(2, np.int32), 0)


def test_f8_matmul_takes_groups_and_ordinary_tensors():
  lhs, rhs = np.arange(12.0).reshape(2, 2, 3), np.arange(6.0).reshape(2, 3, 1)
  result = f8_ops.f8_matmul(f8_ops.convert_to_f8(lhs, 0x80), rhs)
  assert result.dtype == tf.float16
  np.testing.assert_array_equal(result, lhs @ rhs)


def test_float64_beyond_float32_saturates():
  codes, _ = ConvertToF8()(tf.constant([1e300, np.inf], tf.float64), 0x80)
  assert codes.numpy().tolist() == [0x7F, 0x80]
