"""`EffectiveTransformer` on token rows, beyond what conformance checks."""

import json
import os

import numpy as np
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from ipu_tensorflow_addons.keras.layers.effective_transformer import (
  EffectiveTransformer,
)
from ipu_tensorflow_addons.testing import arrays, device, marks, properties
from ipu_tensorflow_addons.testing.reference import attention as reference

HEADS = 2


def make_inputs(from_lengths=(4, 1, 3), to_lengths=(2, 5, 5)):
  rows = len(from_lengths)
  return [
    arrays.normal(rows, 4, seed=1),
    np.array(from_lengths, np.int32)[:, None],
    arrays.normal(rows, 5, seed=2),
    np.array(to_lengths, np.int32)[:, None],
  ]


def make_layer(**arguments):
  arguments = {"max_batch_size": 2, "attention_head_size": 3, **arguments}
  layer = EffectiveTransformer(6, num_attention_heads=HEADS, **arguments)
  layer(make_inputs())
  arrays.randomize_weights(layer)
  return layer


class IPUEffectiveTransformerLayerTest(tf.test.TestCase):
  def assertMatchesReference(self, layer, inputs, **activations):
    expected = reference.effective_transformer(
      inputs, layer.get_weights(), HEADS, **activations
    )
    self.assertAllClose(expected, device.run(layer, inputs), atol=1e-4)

  def assertRefused(self, words, inputs):
    for layer in (
      EffectiveTransformer(6, 2, num_attention_heads=HEADS),
      make_layer(),
    ):
      with self.assertRaisesRegex(ValueError, words):
        layer(inputs)

  @marks.exhaustive
  @properties.quick
  @given(
    lengths=st.lists(
      st.tuples(st.integers(0, 4), st.integers(0, 5)), min_size=1, max_size=7
    ),
    max_batch_size=st.integers(1, 4),
  )
  def testEveryRowIsRightWhateverTheLengths(self, lengths, max_batch_size):
    layer = make_layer(max_batch_size=max_batch_size)
    self.assertMatchesReference(layer, make_inputs(*zip(*lengths)))

  def testScaleActivationsAndMask(self):
    layer = make_layer(
      use_scale=True,
      qkv_activation="tanh",
      output_activation="relu",
      layer_norm_output=False,
    )
    mask = np.array([[True, False], [True, True], [False, False]])
    self.assertMatchesReference(
      layer,
      [*make_inputs(), mask],
      qkv_activation=np.tanh,
      output_activation=lambda x: np.maximum(x, 0),
    )

  def testLengthsMayBeVectorsAndTheMaskNone(self):
    a, a_lengths, b, b_lengths = make_inputs()
    layer = EffectiveTransformer(6, 2)
    result = layer([a, a_lengths[:, 0], b, b_lengths[:, 0], None])
    self.assertAllEqual(result[0], layer(make_inputs())[0])

  def testDropoutActsOnEveryRowInTrainingOnly(self):
    layer = make_layer(
      attention_head_size=20,
      attention_dropout_prob=0.5,
      output_dropout_prob=0.5,
      layer_norm_output=False,
    )
    inputs = make_inputs([4] * 20, [5] * 20)
    output, context = device.run(layer, inputs, training=True)
    plain_output, plain_context = device.run(layer, inputs, training=False)
    self.assertTrue(plain_output.all() and plain_context.all())
    self.assertTrue((context == 0).any((1, 2, 3)).all())
    self.assertAllClose(context, 2 * plain_context * (context != 0))
    self.assertBetween((output == 0).mean(), 0.2, 0.8)

  def testFitDropsInAModelThatDoesNotPassTrainingOn(self):
    layer = make_layer(attention_dropout_prob=0.5, output_dropout_prob=0.5)
    inputs = make_inputs()
    expected, _ = layer(inputs, training=False)

    class Subclassed(tf.keras.Model):
      def call(self, inputs, training=None):
        return self.layer(list(inputs))[0]

    model = Subclassed()
    model.layer = layer
    model.compile(tf.keras.optimizers.SGD(0.0), "mse")
    history = model.fit(inputs, expected.numpy(), verbose=0).history
    self.assertGreater(history["loss"][0], 1e-3)

  def testLengthsBeyondInt32(self):
    layer = make_layer()
    a, _, b, _ = make_inputs()
    lengths = np.array([2**32 + 1, 1 - 2**32, 2])
    self.assertAllClose(
      layer(make_inputs([4, 0, 2], [5, 0, 2])), layer([a, lengths, b, lengths])
    )

  def testAttributesTakeEffectOrAreRefused(self):
    layer = EffectiveTransformer(6, 2, attention_head_size=20)
    layer.num_attention_heads, layer.qkv_activation = HEADS, "tanh"
    layer(make_inputs())
    self.assertMatchesReference(layer, make_inputs(), qkv_activation=np.tanh)
    layer.attention_dropout_prob = 0.5
    _, context = layer(make_inputs(), training=True)
    self.assertBetween((context.numpy() == 0).mean(), 0.3, 0.7)
    with self.assertRaisesRegex(AttributeError, "cannot change"):
      layer.qkv_activation = "relu"

  def testAFrozenLayerIsFrozenInAModel(self):
    model = tf.keras.Sequential([EffectiveTransformer(4, 2, trainable=False)])
    model(arrays.normal(2, 3, 4))
    self.assertEqual((len(model.weights), model.trainable_weights), (10, []))

  def testOneInitializerGivesDifferentKernels(self):
    initializer = tf.keras.initializers.RandomNormal()
    layer = EffectiveTransformer(6, 2, embedding_initializer=initializer)
    layer(make_inputs())
    self.assertLen({w.item() for w in layer.get_weights()[:6:2]}, 3)

  def testTokenRowsRefuseAMask(self):
    with self.assertRaisesRegex(ValueError, "take no `mask`"):
      make_layer()(make_inputs(), mask=np.ones((3, 4), bool))

  def testWeightsAndCheckpointPaths(self):
    layer = make_layer(use_scale=True)
    self.assertEqual(
      [weight.shape for weight in layer.get_weights()],
      [(1,), *[(1, 6), (6,)] * 3, (24, 6), (6,), (6,), (6,)],
    )
    path = tf.train.Checkpoint(layer=layer).write(
      os.path.join(self.get_temp_dir(), "weights")
    )
    copy = make_layer(use_scale=True)
    arrays.randomize_weights(copy, seed=1)
    tf.train.Checkpoint(layer=copy).read(path).assert_consumed()
    self.assertAllClose(layer.get_weights(), copy.get_weights())
    keys = [key for key, _ in tf.train.list_variables(path)]
    for weight in (
      "scale",
      *(f"_{name}_layer/kernel" for name in ("q", "k", "v", "output")),
      "_output_layer_norm/gamma",
    ):
      self.assertIn(f"layer/{weight}/.ATTRIBUTES/VARIABLE_VALUE", keys)

  def testConfigIsJsonAndWhole(self):
    layer = make_layer(
      use_scale=True,
      qkv_activation=tf.keras.activations.tanh,
      output_initializer=tf.keras.initializers.Constant(3),
      name="attend",
    )
    copy = EffectiveTransformer.from_config(
      json.loads(json.dumps(layer.get_config()))
    )
    copy(make_inputs())
    self.assertEqual(copy.name, "attend")
    self.assertAllEqual(copy.get_weights()[7], np.full((24, 6), 3))
    copy.set_weights(layer.get_weights())
    self.assertAllClose(copy(make_inputs()), layer(make_inputs()))

  def testMismatchedSequenceLen(self):
    a, a_lengths, b, b_lengths = make_inputs()
    words = "must have lengths equal to the number of sequences provided"
    self.assertRefused(words, [a, a_lengths[:2], b, b_lengths[:2]])
    self.assertRefused(words, [a, a_lengths, b, b_lengths[:2]])
    self.assertRefused(words, [a, a_lengths, b, b_lengths[:, 0]])

  def testMismatchedSequences(self):
    a, a_lengths, b, b_lengths = make_inputs()
    for words, other in {
      "must be equal rank": b[..., None],
      "must contain an equal number of sequences": b[:2],
      "must be equal types": b.astype(np.int32),
    }.items():
      self.assertRefused(words, [a, a_lengths, other, b_lengths])

  def testWrongNumberOfInputs(self):
    self.assertRefused("four or five", make_inputs()[:3])
    self.assertRefused("four or five", make_inputs()[0])

  def testWrongMaskShape(self):
    a, a_lengths, b, b_lengths = make_inputs()
    words, q_mask = "q_mask must have shape", np.ones((3, 1), bool)
    self.assertRefused(words, [a, a_lengths, b, b_lengths, q_mask])
    self.assertRefused(words, [a, a_lengths[:2], b, b_lengths, q_mask])

  def testTooManySequencesPerIter(self):
    with self.assertRaisesRegex(
      ValueError, "max_batch_size must be greater than"
    ):
      EffectiveTransformer(6, max_batch_size=1, sequences_per_iter=2)


if __name__ == "__main__":
  tf.test.main()
