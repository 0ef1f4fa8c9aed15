"""Writes docs/ipu_names.md, from the model's table of the SDK's names."""

from __future__ import annotations

import collections
from pathlib import Path

from ipu_tensorflow_addons.ipu_model import names

PAGE = Path(__file__).parents[1] / "docs" / "ipu_names.md"
COMMAND = "python3 -m tools.names_page"

_INTRODUCTION = f"""\
# The SDK's names

This page says what [the built-in IPU model](ipu_model.md) does with each public
name of IPU TensorFlow and IPU Keras. `ipu` is `tensorflow.python.ipu`, and
`keras.ipu` is also `tf.keras.ipu`. A name is in every module listed with it.

It is made from `ipu_model/names.py`, by `{COMMAND}`.
"""
_SECTIONS = {
  names.Modelled: """\
## Modelled

These compute and refuse what they would on an IPU, within
[the model's limits](ipu_model.md#what-it-does-not-reproduce).
""",
  names.NoEffect: """\
## Accepted, with no effect
""",
  names.Refused: """\
## Refused

These can be imported and subclassed. To use one raises `NotImplementedError`.
""",
}


def page() -> str:
  rows = collections.defaultdict(list)
  for row in names.TABLE:
    rows[type(row.status)].append(_line(row))
  sections = [
    f"{heading}\n{''.join(rows[kind])}" for kind, heading in _SECTIONS.items()
  ]
  return "\n".join([_INTRODUCTION, *sections])


def _line(row: names.Row) -> str:
  paths = ", ".join(f"**{x.replace(names.IPU, 'ipu')}**" for x in row.paths)
  listed = ", ".join(f"`{name}`" for name in row.names) or "all of it"
  if isinstance(row.status, names.Refused):
    note = f"It needs {row.status.feature}. {row.status.instead}"
  else:
    (note,) = row.status
  return f"- {paths}: {listed}. {note}".rstrip() + "\n"


if __name__ == "__main__":
  PAGE.write_text(page(), encoding="utf-8")
