"""The modules of `ipu.ops`, on the portable kernels.

To model an operation, add a function with the SDK's signature to the module
that has it in the SDK, or add that module. Pass its main input through
`_guards.check_input`, and add a row to `test_values` in `ops_test.py`. List
its name in `ipu_model/names.py`.
"""
