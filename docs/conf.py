"""Sphinx's settings."""

from __future__ import annotations

import inspect
import re

from sphinx.application import Sphinx

import ipu_tensorflow_addons

project = "IPU TensorFlow Addons"
version = release = ipu_tensorflow_addons.__version__

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
default_role = "literal"
myst_heading_anchors = 3  # Links to headings then work as they do on GitHub.

add_module_names = False  # They would push signatures off the page.
autodoc_inherit_docstrings = False
autodoc_typehints = "none"

html_show_copyright = False
html_theme_options = {"page_width": "1200px", "sidebar_width": "260px"}


def _add_toctrees(_app: Sphinx, page: str, source: list[str]) -> None:
  """Gives the index a hidden toctree for each of its tables of pages.

  The toctrees make the sidebar. They are not in index.md itself, because GitHub
  would show them raw.
  """
  if page != "index":
    return
  for section in source[0].split("\n## ")[1:]:
    caption = section.splitlines()[0]
    pages = re.findall(r"^\| \[.*?\]\((.*?)\)", section, re.MULTILINE)
    lines = ["```{toctree}", ":hidden:", f":caption: {caption}", *pages, "```"]
    source[0] += "\n" + "\n".join(lines) + "\n"


def _constructor_signature(
  _app: Sphinx, kind: str, _name: str, target: object, *_: object
) -> tuple[str, None] | None:
  """Returns the signature of a class's `__init__`, without annotations.

  Sphinx would take that of Keras's `__new__`, which is `*args, **kwargs`.
  """
  constructor = inspect.getattr_static(target, "__init__")
  if kind != "class" or not inspect.isfunction(constructor):
    return None
  parameters = list(inspect.signature(constructor).parameters.values())[1:]
  bare = [p.replace(annotation=inspect.Parameter.empty) for p in parameters]
  return str(inspect.Signature(bare)), None


def setup(app: Sphinx) -> None:
  app.connect("source-read", _add_toctrees)
  app.connect("autodoc-process-signature", _constructor_signature)
