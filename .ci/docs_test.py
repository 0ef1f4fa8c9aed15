"""Holds the manual to the repository, and runs its examples.

.ci/run types the guides' commands. These tests see that it finds them all.
"""

import doctest
import os
import re
import subprocess
import sys

import guides
import pytest
from checkout import Checkout
from guides import DOCS, ROOT

PACKAGE = ROOT / "ipu_tensorflow_addons"
README = ROOT / "README.md"
EXTENDING = DOCS / "extending.md"
TOUR = DOCS / "ipu_tensorflow_addons.rst"
MARKDOWN_PAGES = [README, *sorted(DOCS.glob("*.md"))]

LANGUAGES = {"diff", "json", "python", "sh", "starlark", "text"}
# A program with arguments. `ipu-addons run` and the like only name a command.
COMMAND = re.compile(
  r"(\w+=\S+ )*(\S*/)?"
  r"(bash|configure|pytest|python3?|(bazel|git|ipu-addons|pip) [!-~]+) [!-~]"
)
# A variable that Python reads by name, or any name with one of our prefixes.
VARIABLE = re.compile(
  r'(?:environ\[|environ\.get\(|getenv\()"(\w+)"'
  r'|"(\w+)" (?:not )?in os\.environ'
  r"|\b((?:IPU_ADDONS|TF_POPLAR|TF_IPU)_\w+)"
)
CAPITALS = re.compile(r"\b[A-Z][A-Z_]+\b")


def each(pages):
  return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


def prose(page):
  return guides.CODE_BLOCK.sub("", page.read_text())


def inline_code(page):
  spans = re.findall("`+(.*?)`+", prose(page), re.DOTALL)
  return [" ".join(span.split()) for span in spans]


@each(guides.typed_pages())
def test_every_command_is_in_a_block_that_ci_types(page):
  blocks = guides.CODE_BLOCK.findall(page.read_text())
  assert {language for language, _ in blocks} <= LANGUAGES
  assert "```" not in prose(page)  # An indented block would be missed.
  output = "".join(guides.blocks(page, "text")).splitlines()
  untyped = [line.lstrip("$ ") for line in inline_code(page) + output]
  assert [line for line in untyped if COMMAND.match(line)] == []


def test_the_index_lists_every_page():
  listed = [page for pages in guides.indexed_pages().values() for page in pages]
  on_disk = [*DOCS.glob("*.md"), *DOCS.glob("*.rst")]
  assert sorted([*listed, DOCS / "index.md"]) == sorted(on_disk)


def test_the_readme_links_to_every_guide():
  """Sphinx checks the links of the manual, but does not read the README."""
  links = {ROOT / link for link in re.findall(r"\]\((.*?)\)", prose(README))}
  assert [link for link in links if not link.exists()] == []
  assert links >= set(guides.indexed_pages()["Guides"])


@each(MARKDOWN_PAGES)
def test_the_paths_that_a_page_names_exist(page):
  """A path starts at the top of the repository, or of the package."""
  paths = [code for code in inline_code(page) if re.match(r"[\w./]+$", code)]
  missing = []
  for path in paths:
    path = path.lstrip("/")  # A Bazel package.
    top = path.partition("/")[0]
    bases = [base for base in (ROOT, PACKAGE) if (base / top).is_dir()]
    is_generated = top == "venv" or top.endswith("-report") or "bazel-" in top
    exists = any((base / path).exists() for base in bases)
    if bases and not is_generated and not exists:
      missing.append(path)
  assert missing == []


def shipped_sources():
  """Returns the text of the package and the toolkit, without their tests."""
  paths = subprocess.check_output(
    ["git", "ls-files", PACKAGE.name, "tools", "configure"],
    cwd=ROOT,
    text=True,
  ).splitlines()
  return "\n".join(
    (ROOT / path).read_text()
    for path in paths
    if not path.endswith("_test.py") and (ROOT / path).is_file()
  )


def test_the_list_of_environment_variables_is_complete_and_current():
  rows = re.findall(r"^\| (`.*?) \|", prose(DOCS / "environment.md"), re.M)
  listed = set(CAPITALS.findall(" ".join(rows)))
  sources = shipped_sources()
  read = {match[match.lastindex] for match in VARIABLE.finditer(sources)}
  assert read - listed == set()
  assert listed - set(CAPITALS.findall(sources)) == set()


def run_python(directory, *arguments):
  """Runs a new Python, since some examples patch Keras for good."""
  subprocess.run(
    [sys.executable, *arguments],
    cwd=directory,
    env={**os.environ, "PYTHONPATH": str(ROOT)},
    check=True,
  )


@each(
  [
    page
    for page in guides.typed_pages()
    if guides.blocks(page, "python") and page != EXTENDING
  ]
)
def test_the_python_runs(page, tmp_path):
  run_python(tmp_path, "-c", "".join(guides.blocks(page, "python")))


def test_the_tour_gives_the_results_that_it_shows(tmp_path):
  included = re.findall(r"^\.\. include:: (.*)", TOUR.read_text(), re.MULTILINE)
  assert sorted(included) == sorted(path.name for path in DOCS.glob("*.inc"))
  text = "\n".join((DOCS / name).read_text() for name in [TOUR.name, *included])
  assert doctest.DocTestParser().get_examples(text)
  (tmp_path / "tour.rst").write_text(text)
  run_python(tmp_path, "-m", "doctest", "tour.rst")


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
  checkout = Checkout(tmp_path_factory.mktemp("docs"), "9.0.0")
  checkout.use_the_roots_environment()
  (checkout.path / "venv").symlink_to(sys.prefix)
  yield checkout
  checkout.run("tools/bazel clean --expunge")


def test_the_build_file_works(checkout):
  (head,) = guides.blocks(DOCS / "testing.md", "starlark")
  (rule,) = guides.blocks(DOCS / "sweeping.md", "starlark")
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
  (code,) = guides.blocks(EXTENDING, "python")
  path_comment, _, module = code.partition("\n")
  checkout.write({path_comment.lstrip("# "): module})
  for patch in guides.blocks(EXTENDING, "diff"):
    checkout.run('git apply <<<"$PATCH"', PATCH=patch.rstrip())
  log = checkout.run("\n".join(guides.commands(EXTENDING)))
  assert int(re.search(r"(\d+) passed", log)[1]) > 20
