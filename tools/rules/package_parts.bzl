"""Says which parts of ipu_tensorflow_addons a target has without naming them.

To other repositories it is a library of the environment, like TensorFlow. Our
own targets name what they use, so that a change reruns only their tests.
"""

_EVERYTHING = Label("//ipu_tensorflow_addons:all_modules")
_MODEL = Label("//ipu_tensorflow_addons/ipu_model")

def _is_our_repository():
    return native.repository_name().lstrip("@") == _EVERYTHING.workspace_name

def package_for_tests():
    """Returns the labels for a test that may import TensorFlow."""
    return [_MODEL] if _is_our_repository() else [_EVERYTHING]

def package_for_programs():
    """Returns the labels for a program."""
    return [] if _is_our_repository() else [_EVERYTHING]
