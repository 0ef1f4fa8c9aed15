"""The operations in stock TensorFlow. They assume checked arguments.

The modules here say what each operation computes, in a form that TensorFlow can
differentiate by itself. They are the *plain forms* of those in `native`.
"""
