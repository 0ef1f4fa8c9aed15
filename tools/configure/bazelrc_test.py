import os

import pytest

from ipu_tensorflow_addons._support.command import UserError
from tools.configure import bazelrc


@pytest.fixture
def rc(tmp_path):
  path = tmp_path / ".bazelrc.user"
  bazelrc.update(path, ["build --old"])
  return path


def options(path):
  return [
    line for line in path.read_text().splitlines() if line.startswith("build")
  ]


def test_the_users_lines_stay_and_come_last(rc):
  rc.write_text(f"build --above\n{rc.read_text()}build --below")
  bazelrc.update(rc, ["build --new"])
  assert options(rc) == ["build --new", "build --above", "build --below"]


@pytest.mark.parametrize(
  "save",
  [
    lambda text: text.replace(b"\n", b"\r\n"),
    lambda text: b"\xef\xbb\xbf" + text,
    lambda text: text.lower().replace(b"# ", b"  #"),
    lambda text: text + b"# caf\xe9\n",
  ],
  ids=["crlf", "bom", "retyped", "latin-1"],
)
def test_a_file_as_editors_save_it(rc, save):
  saved = save(rc.read_bytes() + b"build --mine\n")
  rc.write_bytes(saved)
  bazelrc.update(rc, ["build --new"])
  content = rc.read_bytes()
  assert content.endswith(saved[saved.index(b"build --mine") :])
  assert content.count(b"--new") == 1
  assert b"--old" not in content and b"\xef\xbb\xbf" not in content


@pytest.mark.parametrize(
  ("damage", "words"),
  [
    (lambda text: text.replace(b"# END", b"# the"), "Delete what is left"),
    (lambda text: text * 2, "Delete what is left"),
    (lambda text: text.decode().encode("utf-16"), "is not UTF-8"),
  ],
)
def test_an_unclear_file_is_left_alone(rc, damage, words):
  damaged = damage(rc.read_bytes())
  rc.write_bytes(damaged)
  with pytest.raises(UserError, match=words):
    bazelrc.update(rc, [])
  assert rc.read_bytes() == damaged


def test_the_originals_file_loses_only_its_search_paths(rc):
  rc.write_text(
    "build --test_env=PATH=/old\nbuild --disk_cache=/c\n"
    "### ADD USER DEFINED OPTIONS AFTER THIS LINE ONLY ###\n"
    "build --test_env=PATH=/mine\n"
  )
  bazelrc.update(rc, [])
  assert options(rc) == ["build --disk_cache=/c", "build --test_env=PATH=/mine"]


def test_a_link_and_a_mode_survive(rc):
  rc.chmod(0o600)
  link = rc.with_name("link")
  link.symlink_to(rc)
  bazelrc.update(link, ["build --new"])
  assert (options(rc), rc.stat().st_mode & 0o777) == (["build --new"], 0o600)


def test_a_pipe_is_refused(tmp_path):
  os.mkfifo(tmp_path / "pipe")
  with pytest.raises(UserError, match="not an ordinary file"):
    bazelrc.users_text(tmp_path / "pipe")


def test_quoting():
  assert bazelrc.option("a", "B=/c:d") == "build --a=B=/c:d"
  assert bazelrc.option("a", r"it's #1\ ") == r"build --a='it\'s #1\\ '"
  with pytest.raises(UserError, match="line break"):
    bazelrc.option("a", "b\nbuild --c")
