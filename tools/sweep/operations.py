"""Lists and cancels one Bazel command's work on a remote execution service.

Bazel only hangs up when it is interrupted, and a service may go on running its
tests. This uses the service's `google.longrunning.Operations`, with BuildGrid's
filters. Its few fields are encoded here, since TensorFlow brings gRPC but not
those messages.
"""

from __future__ import annotations

import uuid
from pathlib import Path
from typing import Any, Iterator

from tools.sweep.survey import Survey

_SERVICE = "/google.longrunning.Operations"
_DEADLINE_SECONDS = 5
# The numbers of fields, in ListOperationsRequest and in every other message.
_FILTER, _INSTANCE, _FIRST = 1, 4, 1
_LENGTH_DELIMITED = 2


class UnavailableError(Exception):
  """The service does not let us list a command's operations, or cancel them."""


class Operations:
  """Those of one Bazel command."""

  def __init__(self, survey: Survey, invocation: str) -> None:
    """Takes the options that name the service, and the command's id."""
    self._survey = survey
    self._invocation = invocation

  def are_only_queued(self) -> bool:
    """Returns whether some are in the queue, and no worker has any."""
    return bool(self._list("stage=QUEUED")) and not self._list(
      "stage=EXECUTING"
    )

  def cancel(self) -> int:
    """Cancels those that have not finished, and returns how many they were."""
    cancelled: set[bytes] = set()
    while names := self._list("stage!=COMPLETED") - cancelled:  # One page.
      for name in names:
        self._call("CancelOperation", _field(_FIRST, name))
      cancelled |= names
    return len(cancelled)

  def _list(self, condition: str) -> set[bytes]:
    def names_in(invocation: str) -> set[bytes]:
      wanted = f"invocation_id={invocation} & {condition}"
      instance = self._survey.option("remote_instance_name")
      request = _field(_FILTER, wanted.encode())
      request += _field(_INSTANCE, instance.encode())
      operations = _first_fields(self._call("ListOperations", request))
      return {name for entry in operations for name in _first_fields(entry)}

    if names_in(str(uuid.uuid4())):  # It would list other people's work too.
      raise UnavailableError("it does not filter its operations")
    return names_in(self._invocation)

  def _call(self, method: str, request: bytes) -> bytes:
    try:
      import grpc
    except ImportError:
      raise UnavailableError("this Python has no grpcio") from None

    headers = {
      name.lower(): value
      for option in ("remote_header", "remote_exec_header")
      for name, value in self._survey.assignments(option).items()
    }
    try:
      with self._channel(grpc) as channel:
        call = channel.unary_unary(f"{_SERVICE}/{method}")
        return bytes(call(request, _DEADLINE_SECONDS, tuple(headers.items())))
    except grpc.RpcError as error:
      raise UnavailableError(f"it answered {error.code().name}") from None
    except (OSError, ValueError) as error:
      raise UnavailableError(error) from None

  def _channel(self, grpc: Any) -> Any:
    """Connects as Bazel does: with TLS unless told otherwise, and directly."""
    scheme, _, address = self._survey.option("remote_executor").rpartition(
      "://"
    )
    options = [("grpc.enable_http_proxy", 0)]
    if scheme == "grpc":
      return grpc.insecure_channel(address, options)
    paths = map(
      self._survey.option,
      ("tls_certificate", "tls_client_key", "tls_client_certificate"),
    )
    keys = (Path(path).read_bytes() if path else None for path in paths)
    credentials = grpc.ssl_channel_credentials(*keys)
    return grpc.secure_channel(address, credentials, options)


def _field(number: int, value: bytes) -> bytes:
  """Encodes a string as a field of a protocol buffer."""
  header, length = [number << 3 | _LENGTH_DELIMITED], len(value)
  while length > 0x7F:
    header.append(length & 0x7F | 0x80)
    length >>= 7
  return bytes([*header, length]) + value


def _first_fields(message: bytes) -> Iterator[bytes]:
  """Yields the strings or messages numbered 1, with which a message begins."""
  start = 0
  while message[start : start + 1] == bytes([_FIRST << 3 | _LENGTH_DELIMITED]):
    length = 0
    for index, byte in enumerate(message[start + 1 : start + 6]):
      length |= (byte & 0x7F) << 7 * index
      start += 1
      if byte <= 0x7F:
        break
    yield message[start + 1 : start + 1 + length]
    start += 1 + length
