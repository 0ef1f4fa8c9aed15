"""Keeps AutoGraph from translating the operations, which do not need it."""

import sys

from ipu_tensorflow_addons.compat import patching, tf_internals


@patching.changes("tf_internals.autograph_config.CONVERSION_RULES")
def keep_autograph_out_of_the_operations() -> None:
  """To translate them would take longer than all the rest of a first call."""
  config = tf_internals.autograph_config
  config.CONVERSION_RULES = (
    config.DoNotConvert("ipu_tensorflow_addons.backends"),
    config.DoNotConvert("ipu_tensorflow_addons.ops"),
    *config.CONVERSION_RULES,
  )


patching.apply(sys.modules[__name__])
