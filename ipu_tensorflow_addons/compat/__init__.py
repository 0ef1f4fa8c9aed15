"""Hides every difference between Keras 2 and Keras 3.

Importing it checks that the package can use this TensorFlow and Keras, so the
modules that need either import it first.
"""

from ipu_tensorflow_addons import _version
from ipu_tensorflow_addons.compat import importing

tf = importing.tensorflow_with_keras()

_version.check_tensorflow(_version.__version__, tf.__version__)

KERAS_3 = hasattr(tf.keras, "ops")

if KERAS_3 and tf.keras.backend.backend() != "tensorflow":
  raise ImportError(
    "ipu_tensorflow_addons needs Keras's TensorFlow back end, but Keras is "
    f"using {tf.keras.backend.backend()}. Set KERAS_BACKEND=tensorflow."
  )
