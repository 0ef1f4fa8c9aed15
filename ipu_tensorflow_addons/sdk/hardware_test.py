import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ipu_tensorflow_addons.sdk import hardware
from ipu_tensorflow_addons.testing import properties

POD = """\
Graphcore device listing:

Partition: p1 [active]
-+- Id: [0], target: [Fabric], IPU-M host: [192.0.2.1], IPU#: [3]
-+- Id: [1], target: [Fabric], IPU-M host: [192.0.2.1], IPU#: [2]
-+- Id: [2], target: [Multi IPU]
 |--- Id: [1], DNC Id: [0], IPU-M host: [192.0.2.1], IPU#: [2]
 |--- Id: [0], DNC Id: [1], IPU-M host: [192.0.2.1], IPU#: [3]
"""
CARDS = """\
-+- Id:  [4], type:      [PCIe], PCI Domain: [0000:1a:00.0]\r
-+- Id:  [5], type:      [PCIe], PCI Domain: [0000:1b:00.0]\r
-+- Id:  [6], type:      [PCIe], PCI Domain: [0000:23:00.0]\r
-+- Id: [18], type: [Multi IPU]\r
|--- PCIe Id:  [4], DNC Id: [0], PCI Domain: [0000:1a:00.0]\r
|--- PCIe Id:  [6], DNC Id: [1], PCI Domain: [0000:23:00.0]\r
"""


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


def test_a_simulated_pod_takes_the_place_of_gc_info(gc_info, monkeypatch):
  gc_info("echo 64")
  monkeypatch.setenv(hardware.SIMULATED_IPUS, "8")
  assert (hardware.count_ipus(), len(hardware.devices())) == (8, 15)
  for claimed, count in [("4", 4), ("16", 8)]:
    monkeypatch.setenv("TF_IPU_COUNT", claimed)
    assert hardware.count_ipus() == count


def test_a_pod_of_sixteen_has_the_drivers_ids():
  devices = dict(hardware.aligned_devices(16))
  assert [len(devices[id]) for id in range(31)] == (
    [1] * 16 + [2] * 8 + [4] * 4 + [8] * 2 + [16]
  )
  assert (devices[17], devices[27]) == ((2, 3), (12, 13, 14, 15))


def test_groups_are_read_from_the_listing():
  assert hardware.parse_listing(POD) == [(0, (0,)), (1, (1,)), (2, (0, 1))]
  cards = hardware.parse_listing(CARDS)
  assert hardware.first_ipus(2, cards) == [(4, (4,)), (6, (6,)), (18, (4, 6))]
  assert hardware.parse_listing("No devices found") == []


@properties.quick
@given(pod=st.integers(1, 64), count=st.integers(1, 64))
def test_a_share_of_a_pod_is_like_a_smaller_pod(pod, count):
  share = hardware.first_ipus(count, hardware.aligned_devices(pod))
  assert [device.ipus for device in share] == [
    device.ipus for device in hardware.aligned_devices(min(pod, count))
  ]


def test_another_environment_is_asked_in_place_of_ours(gc_info, monkeypatch):
  gc_info('echo "$IPUS_HERE"')
  theirs = {"PATH": os.environ["PATH"], "IPUS_HERE": "4"}
  monkeypatch.setenv("PATH", "")
  monkeypatch.setenv(hardware.SIMULATED_IPUS, "8")
  assert hardware.count_ipus(theirs) == 4
  assert len(hardware.devices({hardware.SIMULATED_IPUS: "2"})) == 3
