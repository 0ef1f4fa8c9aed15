"""Every patch has a name, a reason and a row in docs/patches.md."""

import ast
import textwrap

import pytest

from tools.patches import declarations, sources, table


def declared(code, path="compat/example.py"):
  module = sources.Module(path, ast.parse(textwrap.dedent(code)))
  return list(declarations.in_module(module))


def test_the_committed_page_is_up_to_date():
  expected = table.page(declarations.in_package())
  is_current = table.PAGE.read_text(encoding="utf-8") == expected
  assert is_current, f"docs/patches.md is stale. Run `{table.COMMAND}`."


def test_every_patch_has_a_name_a_reason_and_a_target():
  patches = declarations.in_package()
  assert patches
  for patch in patches:
    assert not patch.name.startswith("_"), patch
    assert patch.reason.endswith("."), patch
    assert patch.targets or patch.new_targets, patch
  assert len({(patch.path, patch.name) for patch in patches}) == len(patches)


def test_a_row_has_every_part_of_its_declaration():
  patches = declared('''
    _NEW = ("keras.a", "keras.b")

    @patching.changes("keras.c" if KERAS_3 else "keras.d", adding=_NEW)
    def mend():
      """One | two
      lines.

      Details.
      """
  ''')
  assert (
    "| **mend**<br>One \\| two lines.<br>"
    "`keras.c`, `keras.d`, `keras.a` (new), `keras.b` (new) | All |\n"
  ) in table.page(patches)


@pytest.mark.parametrize(
  ("when", "label"),
  [
    ("KERAS_3", "3"),
    ("not KERAS_3", "2"),
    ("KERAS_3 or late_keras2.IN_USE", "2.13 and later"),
    ("late_keras2.IN_USE and not probe()", "2.13 to 2.15"),
    ("not (KERAS_3 and probe())", "All"),
  ],
)
def test_a_row_says_which_keras_may_get_the_patch(when, label):
  patches = declared(f"""
    _NEEDED = {when}

    @patching.wraps("keras.a", when=_NEEDED)
    def mend(): "Why."
  """)
  assert f"`keras.a` | {label} |" in table.page(patches)


@pytest.mark.parametrize(
  ("path", "temporary", "heading"),
  [
    ("compat/a.py", False, "Applied by importing"),
    ("ipu_model/a.py", True, "Applied for a moment"),
    ("ipu_model/a.py", False, "Applied only by the built-in"),
  ],
)
def test_a_row_is_under_what_applies_it(path, temporary, heading):
  code = f"@patching.wraps('keras.a', temporary={temporary})\ndef mend(): pass"
  sections = table.page(declared(code, path)).split("\n## ")
  (section,) = (section for section in sections if "**mend**" in section)
  assert section.startswith(heading)


def test_a_computed_target_is_refused():
  with pytest.raises(ValueError, match=r"example\.py:1: Write a patch's"):
    declared("@patching.wraps(f'keras.{name}')\ndef mend(): pass")
