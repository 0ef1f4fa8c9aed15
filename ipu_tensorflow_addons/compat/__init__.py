"""Every difference between Keras 2 and Keras 3.

Importing it first checks that there is a TensorFlow that we can use.
"""

import importlib.util

from ipu_tensorflow_addons import _version

if importlib.util.find_spec("tensorflow") is None:
  raise ImportError(
    "ipu_tensorflow_addons needs TensorFlow. Install the TensorFlow and Keras "
    "wheels of your Poplar SDK or, without one, run `pip install tensorflow`."
  )

import tensorflow as tf

_version.check_tensorflow(_version.__version__, tf.__version__)

KERAS_3 = hasattr(tf.keras, "ops")

if KERAS_3 and tf.keras.backend.backend() != "tensorflow":
  raise ImportError(
    "ipu_tensorflow_addons needs Keras's TensorFlow back end, but Keras is "
    f"using {tf.keras.backend.backend()}. Set KERAS_BACKEND=tensorflow."
  )
