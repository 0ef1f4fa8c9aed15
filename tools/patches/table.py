"""Writes docs/patches.md, the table of every change to Keras and TensorFlow."""

from __future__ import annotations

import itertools

from tools.patches import declarations, sources

PAGE = sources.ROOT / "docs" / "patches.md"
COMMAND = "python3 -m tools.patches.table"

_INTRODUCTION = f"""\
# Patches

This page lists every change that the package makes to Keras or TensorFlow. Each
is a function with a decorator from `compat/patching.py`. The function's name is
the patch's name, and the first paragraph of its docstring is the reason.

In tests, `startup/hooks.py` also watches `configure_ipu_system`, and
`testing/ipus_mark.py` watches `test_uses_ipus`, to hold each test to its IPUs.

The page is made from the declarations. After changing one, run this at the
root of the repository:

```sh
{COMMAND}
```

| In the tables | Meaning |
|---|---|
| `keras.NAME` | A public name in `tf.keras` |
| `keras.src.MODULE:NAME` | A private name, from `compat/keras_internals.py` |
| `tf_internals.NAME` | A private name, listed in `compat/tf_internals.py` |
| new | The patch creates this name. A test fails if any other target has gone |
| Keras | The releases that may get the patch |
"""

_ON_IMPORT = """\
## Applied by importing the package

Importing `ipu_tensorflow_addons.keras` applies these for the rest of the
process.
"""
_TEMPORARY = """\
## Applied for a moment

Each of these holds for one operation, such as tracing a model to plan its
pipeline, and is then undone.
"""
_BY_THE_MODEL = """\
## Applied only by the built-in IPU model

`ipu-addons run`, `--use_ipu_model` and `ipu_model.install()` apply these for
the rest of the process. With a Poplar SDK, none of them is applied.
"""

_KERAS_LABELS = {
  ("2.6 to 2.12", "2.13 to 2.15", "3"): "All",
  ("2.6 to 2.12", "2.13 to 2.15"): "2",
  ("2.13 to 2.15", "3"): "2.13 and later",
}


def page(patches: list[declarations.Declaration]) -> str:
  """Returns the page, with a table for each file that declares patches."""
  parts = [_INTRODUCTION]
  for section in (_ON_IMPORT, _TEMPORARY, _BY_THE_MODEL):
    parts.append(section)
    members = [patch for patch in patches if _section(patch) == section]
    for path, group in itertools.groupby(members, lambda patch: patch.path):
      header = f"### `{path}`\n\n| Patch, reason and targets | Keras |\n"
      parts.append(header + "|---|---|\n" + "".join(map(_row, group)))
  return "\n".join(parts)


def _section(patch: declarations.Declaration) -> str:
  if patch.is_temporary:
    return _TEMPORARY
  return _BY_THE_MODEL if patch.path.startswith("ipu_model/") else _ON_IMPORT


def _row(patch: declarations.Declaration) -> str:
  targets = [f"`{target}`" for target in patch.targets]
  targets += [f"`{target}` (new)" for target in patch.new_targets]
  # They share a cell, since long targets would squeeze a column of reasons.
  lines = [
    f"**{patch.name}**",
    patch.reason.replace("|", "\\|"),
    ", ".join(targets),
  ]
  keras = _KERAS_LABELS.get(patch.generations, ", ".join(patch.generations))
  return f"| {'<br>'.join(lines)} | {keras} |\n"


if __name__ == "__main__":
  PAGE.write_text(page(declarations.in_package()), encoding="utf-8")
