"""Waits until a sweep's dispatcher lets a test get ready, and then starts it.

Usage: python -IS gate.py IPUS COMMAND...

Hundreds of tests may wait here at once. So this is a script that imports almost
nothing, and it hands its connection on to `turns`, which it cannot import.
"""

import os
import sys
from _json import encode_basestring_ascii
from _socket import AF_UNIX, socket


def main() -> None:
  ipus, *command = sys.argv[1:]
  test = encode_basestring_ascii(os.environ["TEST_TARGET"].lstrip("@"))
  connection = socket(AF_UNIX)
  try:
    connection.connect(os.environ["IPU_ADDONS_DISPATCHER"])
    connection.sendall(f'["arrive", {test}, {ipus}]\n'.encode())
    is_open = bool(connection.recv(64))
  except OSError:
    is_open = False
  if not is_open:
    sys.exit("Not run: the sweep that started this test cannot be reached.")
  os.set_inheritable(connection.fileno(), True)
  os.environ["IPU_ADDONS_DISPATCHER"] = str(connection.fileno())
  os.execv(command[0], command)


if __name__ == "__main__":
  main()
