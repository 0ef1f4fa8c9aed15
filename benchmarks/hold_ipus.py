"""Usage: hold_ipus TEST_FILE IPUS SECONDS

A test runner that only attaches to IPUs for a known time. It fails if another
test has them.
"""

from __future__ import annotations

import sys
import time

from ipu_tensorflow_addons.pod import locks, steering
from ipu_tensorflow_addons.sdk import hardware


def main() -> None:
  ipus, seconds = int(sys.argv[2]), float(sys.argv[3])
  devices = steering.held_devices() or hardware.devices()
  fitting = [device for device in devices if len(device.ipus) == ipus]
  with locks.Locks("attached") as held:
    if not locks.attach(fitting, held, patience=0, poll=0):
      sys.exit("Another test has these simulated IPUs.")
    print(f"Holding {ipus} simulated IPUs for {seconds} s")
    time.sleep(seconds)


if __name__ == "__main__":
  main()
