"""Sphinx's settings."""

import ipu_tensorflow_addons

project = "IPU TensorFlow Addons"
version = release = ipu_tensorflow_addons.__version__

extensions = ["sphinx.ext.autodoc", "sphinx.ext.napoleon"]
default_role = "literal"
highlight_language = "sh"

autodoc_inherit_docstrings = False
autodoc_typehints = "none"

html_show_copyright = False
html_theme_options = {"page_width": "1100px", "sidebar_width": "260px"}
