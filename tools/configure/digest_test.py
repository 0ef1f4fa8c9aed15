"""Changes a small environment as users do, and watches its digest."""

import json
import os
import subprocess
import sys
import venv
import zipfile

import pytest

from tools.configure import digest

# What setuptools writes for a project whose folder it keeps off `sys.path`.
FINDER = """
import importlib.machinery, sys
class Finder:
  def find_spec(name, path=None, target=None):
    if name == "outside":
      return importlib.machinery.PathFinder.find_spec(name, [{directory!r}])
sys.meta_path.append(Finder)
"""


def write(path, text):
  path.parent.mkdir(parents=True, exist_ok=True)
  path.write_text(text)


class Environment:
  def __init__(self, root):
    self.root = root
    venv.create(root / "venv", symlinks=True)
    (self.packages,) = root.glob("venv/lib/*/site-packages")
    write(self.packages / "installed/__init__.py", "ONE = 1")
    write(self.packages / "installed-1.dist-info/RECORD", f"{root}/bin/tool")

  def link_projects(self):
    for name in ("listed/a.py", "a project/b/data.txt", "lib/outside/c.py"):
      write(self.root / name, "ONE = 1")
    write(self.root / "added/d.py", "ONE = 1")
    write(self.root / "linked/e.py", "ONE = 1")
    (self.packages / "linked").symlink_to(self.root / "linked")
    write(
      self.packages / "finder.py", FINDER.format(directory=f"{self.root}/lib")
    )
    write(
      self.packages / "mine.pth",
      f"{self.root}/listed\n"
      f"import sys, finder; sys.path.append('{self.root}/added')\n",
    )
    url = (self.root / "a project").as_uri()
    origin = json.dumps({"url": url, "dir_info": {"editable": True}})
    write(self.packages / "b-1.dist-info/direct_url.json", origin)
    write(self.packages / "b-1.dist-info/top_level.txt", "b\noutside\n")

  def digest(self):
    python = self.root / "venv/bin/python"
    command = [python, "-B", digest.__file__, self.root]
    return subprocess.check_output(command, env={}, timeout=60)


@pytest.fixture
def environment(tmp_path):
  return Environment(tmp_path)


@pytest.mark.parametrize(
  "pattern",
  [
    "venv/lib/*/site-packages/installed/__init__.py",
    "listed/a.py",
    "a project/b/data.txt",
    "lib/outside/c.py",
    "added/d.py",
    "linked/e.py",
  ],
)
def test_an_edit_counts_even_with_the_same_size_and_date(environment, pattern):
  environment.link_projects()
  before = environment.digest()
  (path,) = environment.root.glob(pattern)
  date = path.stat().st_mtime_ns
  path.write_text("ONE = 2")
  os.utime(path, ns=(date, date))
  assert environment.digest() != before
  path.write_text("ONE = 1")
  assert environment.digest() == before


def test_installing_renaming_and_removing_count(environment):
  digests = [environment.digest()]
  write(environment.packages / "new.py", "")
  digests.append(environment.digest())
  (environment.packages / "new.py").rename(environment.packages / "other.py")
  digests.append(environment.digest())
  (environment.packages / "installed/__init__.py").unlink()
  assert len({*digests, environment.digest()}) == 4


def test_an_archive_on_the_path_counts(environment):
  archive = environment.root / "library.egg"
  write(environment.packages / "easy-install.pth", str(archive))
  digests = set()
  for code in ("ONE = 1", "ONE = 2"):
    with zipfile.ZipFile(archive, "w") as egg:
      egg.writestr("library.py", code)
    digests.add(environment.digest())
  assert len(digests) == 2


def test_what_cannot_be_imported_does_not_count(environment):
  environment.link_projects()
  before = environment.digest()
  project = environment.root / "a project"
  for name in (".git/HEAD", "b/__pycache__/b.pyc", "env/pyvenv.cfg"):
    write(project / name, "")
  (project / "bazel-out").symlink_to(environment.root)
  (project / "b/loop").symlink_to(project)
  (project / "b/dangling").symlink_to("absent")
  os.mkfifo(project / "pipe")
  (environment.root / "checksums.json").write_text('{"cut sho')
  assert environment.digest() == before


def test_equal_environments_have_one_digest(environment, tmp_path):
  assert Environment(tmp_path / "other").digest() == environment.digest()


def test_past_the_limit_every_digest_is_new(tmp_path, monkeypatch, capsys):
  for name in "abc":
    write(tmp_path / name, "")
  monkeypatch.setattr(digest, "_MAX_FILES", 2)
  monkeypatch.setattr(sys, "path", ["", str(tmp_path)])
  digest.main()
  digest.main()
  output, log = capsys.readouterr()
  assert len(set(output.split())) == 2
  assert "Every test runs again" in log
