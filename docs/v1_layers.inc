TensorFlow 1 layers
-------------------

`ipu_tensorflow_addons.v1.layers` has recurrent layers for programs that use
variable scopes and sessions. They are time-major, and return their outputs and
their final state.

========================================= ======================================
Layer                                     Takes
========================================= ======================================
`PopnnLSTM`, `PopnnGRU`                   sequences of one length
`PopnnDynamicLSTM`, `PopnnDynamicGRU`     a length for each sequence too
`PopnnAUGRU`                              lengths, and an attention score for
                                          each step, which scales the update gate
========================================= ======================================

>>> from ipu_tensorflow_addons.v1 import layers as v1_layers
>>> inputs, lengths = tf.ones([7, 2, 3]), tf.constant([7, 4])
>>> outputs, state = v1_layers.PopnnDynamicLSTM(5)(inputs, lengths)
>>> tuple(outputs.shape), tuple(state.h.shape)
((7, 2, 5), (2, 5))
