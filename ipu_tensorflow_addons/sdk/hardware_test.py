import pytest

from ipu_tensorflow_addons.sdk import hardware


@pytest.fixture
def gc_info(tmp_path, monkeypatch):
  monkeypatch.setenv("PATH", str(tmp_path))
  monkeypatch.delenv("TF_IPU_COUNT", raising=False)

  def install(body):
    (tmp_path / "gc-info").write_text(f"#!/bin/sh\n{body}\n")
    (tmp_path / "gc-info").chmod(0o755)

  return install


def test_asks_gc_info(gc_info):
  assert hardware.count_ipus() == 0
  gc_info('[ "$1" = --ipu-count ] && echo 16')
  assert hardware.count_ipus() == 16
  gc_info("echo No devices; exit 1")
  assert hardware.count_ipus() == 0


def test_the_variable_wins(gc_info, monkeypatch):
  gc_info("echo 16")
  monkeypatch.setenv("TF_IPU_COUNT", " 4 ")
  assert hardware.count_ipus() == 4
  monkeypatch.setenv("TF_IPU_COUNT", "{B}")
  with pytest.raises(ValueError, match="TF_IPU_COUNT must be a whole number"):
    hardware.count_ipus()
