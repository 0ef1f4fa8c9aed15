"""`tensorflow.python.ipu`, with a module for each of the SDK's.

`_installation` provides each module here under the SDK's name for it, so adding
a function or a file is all that it takes to model more of the SDK:

  ops/NAME.py       `ipu.ops.NAME`, and `ipu.NAME`. A new operation goes here.
  ops/gen_NAME.py   `tensorflow.compiler.plugin.poplar.ops.gen_NAME`
  optimizers/NAME.py   `ipu.optimizers.NAME`, and `ipu.NAME`.
  NAME.py           `ipu.NAME`
  popdist.py, libpvti.py   The SDK's libraries of those names.

Files whose names start with an underscore are not the SDK's, and are left out.
Functions keep the SDK's signatures, so some arguments are accepted and unused.
"""
