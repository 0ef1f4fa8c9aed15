"""What users are told when a file cannot be replaced."""

import pytest

from ipu_tensorflow_addons._support import files
from ipu_tensorflow_addons._support.command import UserError


@pytest.mark.parametrize("name", ["absent/report.json", "a directory"])
def test_the_message_names_the_real_file(tmp_path, name):
  (tmp_path / "a directory").mkdir()
  with pytest.raises(UserError) as caught:
    files.write_atomically(tmp_path / name, b"new")
  assert str(caught.value).startswith(f"Cannot write {tmp_path / name}: ")
  assert ".new-" not in str(caught.value)
  assert [path.name for path in tmp_path.iterdir()] == ["a directory"]
