"""Sphinx's settings."""

from __future__ import annotations

import inspect
from typing import Any

import ipu_tensorflow_addons

project = "IPU TensorFlow Addons"
version = release = ipu_tensorflow_addons.__version__

extensions = ["sphinx.ext.autodoc", "sphinx.ext.napoleon"]
default_role = "literal"
highlight_language = "sh"

add_module_names = False  # They would push signatures off the page.
autodoc_inherit_docstrings = False
autodoc_typehints = "none"

html_show_copyright = False
html_theme_options = {"page_width": "1200px", "sidebar_width": "260px"}


def _constructor_signature(
  _app: Any, kind: str, _name: str, target: Any, *_: Any
) -> tuple[str, None] | None:
  """Keras's `__new__` would make every class take `*args, **kwargs`."""
  if kind != "class" or not inspect.isfunction(target.__init__):
    return None
  parameters = list(inspect.signature(target.__init__).parameters.values())[1:]
  bare = [p.replace(annotation=inspect.Parameter.empty) for p in parameters]
  return str(inspect.Signature(bare)), None


def setup(app: Any) -> None:
  app.connect("autodoc-process-signature", _constructor_signature)
