"""Talks to a stand-in for a service. .ci/remote_test.py has a real one."""

import concurrent.futures

import grpc
import pytest
from google.protobuf import descriptor_pb2, wrappers_pb2

from tools.sweep import operations
from tools.sweep.survey import Survey

NAME = 200 * "n"


@pytest.fixture
def service():
  class Service:
    has_filters = True
    cancelled = ()

    def list(self, request, context):
      assert ("key", "a=b") in context.invocation_metadata()
      # This has the shape of a list of operations: entries, each with a name.
      answer = descriptor_pb2.FileDescriptorSet()
      if b"invocation_id=ours " in request or not self.has_filters:
        answer.file.add(name=NAME, package="more")
        answer.file.add(name="short")
      return answer.SerializeToString()

    def cancel(self, request, context):
      self.cancelled += (wrappers_pb2.StringValue.FromString(request).value,)
      return b""

  service = Service()
  methods = {
    "ListOperations": grpc.unary_unary_rpc_method_handler(service.list),
    "CancelOperation": grpc.unary_unary_rpc_method_handler(service.cancel),
  }
  handler = grpc.method_handlers_generic_handler(
    "google.longrunning.Operations", methods
  )
  server = grpc.server(concurrent.futures.ThreadPoolExecutor(1), [handler])
  port = server.add_insecure_port("127.0.0.1:0")
  options = [
    ("remote_executor", f"grpc://127.0.0.1:{port}"),
    ("remote_header", "Key=a=b"),
  ]
  service.operations = operations.Operations(Survey({}, options), "ours")
  server.start()
  yield service
  server.stop(0).wait()


def test_each_operation_is_cancelled_once(service):
  assert service.operations.cancel() == 2
  assert sorted(service.cancelled) == [NAME, "short"]


def test_other_peoples_work_is_never_cancelled(service):
  service.has_filters = False
  with pytest.raises(operations.UnavailableError, match="does not filter"):
    service.operations.cancel()
  assert not service.cancelled
