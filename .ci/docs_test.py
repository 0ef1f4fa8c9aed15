"""Runs the guides' code, and sees that .ci/run finds all their commands."""

import os
import re
import subprocess
import sys

import guides
import pytest
from checkout import ROOT, Checkout

EXTENDING = ROOT / "docs/extending.rst"
LANGUAGES = {"diff", "json", "python", "sh", "starlark", "text"}
# A program with arguments. `ipu-addons run` and the like only name a command.
COMMAND = re.compile(
  r"(\w+=\S+ )*(\S*/)?"
  r"(bash|configure|pytest|python3?|(bazel|git|ipu-addons|pip) [!-~]+) [!-~]"
)


def each(pages):
  return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@each(guides.PAGES)
def test_every_command_is_in_a_block_that_ci_types(page):
  text, block = page.read_text(), guides.BLOCKS[page.suffix]
  assert {language for language, _ in block.findall(text)} <= LANGUAGES
  prose = block.sub("", text)
  other_blocks = r"^(?! *\.\. ).*::$|\.\. (?:code|literalinclude).*|```"
  assert re.findall(other_blocks, prose, re.M) == []
  quoted = [
    " ".join(words.split()) for words in re.findall("`+(.*?)`+", prose, re.S)
  ]
  shown = "".join(guides.blocks(page, "text")).splitlines()
  assert [w for w in quoted + shown if COMMAND.match(w.lstrip("$ "))] == []


def test_the_readme_links_to_every_page():
  links = re.findall(r"\]\((docs/.*?)\)", (ROOT / "README.md").read_text())
  pages = {*ROOT.glob("docs/*.inc"), *ROOT.glob("docs/*.rst")}
  only_in_html = {"api", "index", "ipu_tensorflow_addons"}
  assert {ROOT / link for link in links} == {
    page for page in pages if page.stem not in only_in_html
  }


@each(
  [p for p in guides.PAGES if guides.blocks(p, "python") and p != EXTENDING]
)
def test_the_python_runs(page, tmp_path):
  subprocess.run(
    [sys.executable, "-c", "".join(guides.blocks(page, "python"))],
    cwd=tmp_path,
    env={**os.environ, "PYTHONPATH": str(ROOT)},
    check=True,
  )


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
  checkout = Checkout(tmp_path_factory.mktemp("docs"), "9.0.0")
  checkout.use_the_roots_environment()
  yield checkout
  checkout.run("tools/bazel clean --expunge")


def test_the_build_file_works(checkout):
  (head,) = guides.blocks(ROOT / "docs/testing.rst", "starlark")
  (rule,) = guides.blocks(ROOT / "docs/sweeping.rst", "starlark")
  test = "from scratch.model import ONE\ndef test_one(): assert ONE == 1"
  checkout.write(
    {
      "scratch/BUILD": head.replace("ipu_package()", rule + "ipu_package()"),
      "scratch/model.py": "ONE = 1",
      "scratch/model_test.py": test,
      "scratch/model_hardware_test.py": test,
    }
  )
  log = checkout.run("tools/bazel test //scratch:all_tests")
  assert re.search(r"model_test +PASSED", log)
  assert re.search(r"model_hardware_test.needs_ipus +SKIPPED", log)


def test_adding_a_layer(checkout):
  for code in guides.blocks(EXTENDING, "python"):
    path, _, module = code.partition("\n")
    checkout.write({path.lstrip("# "): module})
  for patch in guides.blocks(EXTENDING, "diff"):
    checkout.run('git apply <<<"$PATCH"', PATCH=patch.rstrip())
  assert "5 tests pass" in checkout.run("\n".join(guides.commands(EXTENDING)))
