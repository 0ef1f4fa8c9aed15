import contextlib
import resource

import pytest

from ipu_tensorflow_addons._support import limits


def test_memory_is_limited_only_inside():
  before = resource.getrlimit(resource.RLIMIT_DATA)
  with limits.memory(2**26):
    assert len(bytes(2**24)) == 2**24
    with pytest.raises(MemoryError):
      bytes(2**28)
  assert resource.getrlimit(resource.RLIMIT_DATA) == before


def test_running_out_of_time_cannot_be_swallowed():
  with pytest.raises(limits.OutOfTime), limits.cpu_time(0.01):
    while True:
      with contextlib.suppress(Exception):
        sum(range(1000))


def test_a_file_may_reach_its_limit(tmp_path):
  (tmp_path / "file").write_bytes(bytes(2**20))
  assert len(limits.read_bytes(tmp_path / "file", 2**20)) == 2**20
  (tmp_path / "file").write_bytes(bytes(2**20 + 1))
  with pytest.raises(limits.Refused, match="over the limit, 1 MiB"):
    limits.read_bytes(tmp_path / "file", 2**20)
