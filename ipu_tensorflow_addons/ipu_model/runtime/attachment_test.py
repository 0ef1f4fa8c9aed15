import threading
import time

import keras
import numpy as np
import pytest
import tensorflow as tf

from conformance.fixtures import ipu
from ipu_tensorflow_addons.ipu_model.runtime import system
from ipu_tensorflow_addons.pod import faults, locks
from ipu_tensorflow_addons.sdk import hardware

Type = ipu.config.DeviceConnectionType
pytestmark = pytest.mark.filterwarnings("ignore:Resetting")


@pytest.fixture(autouse=True)
def others(tmp_path, monkeypatch):
  """Makes a pod of four IPUs. Returns the locks of another of its users."""
  monkeypatch.setenv("IPU_ADDONS_POD", str(tmp_path))
  monkeypatch.setenv(hardware.SIMULATED_IPUS, "4")
  monkeypatch.setenv("TF_POPLAR_FLAGS", "--on_demand_device_poll_time=100")
  ipu.config.reset_ipu_configuration()
  monkeypatch.setattr(system.state, "on_pod", True)
  with locks.Locks("attached") as held:
    yield held
  ipu.config.reset_ipu_configuration()


def configure(connection=Type.ALWAYS, **options):
  config = ipu.config.IPUConfig()
  config.from_dict(options)
  config.device_connection.type = connection
  config.device_connection.version = "ipu2"
  config.configure_ipu_system()


def busy():
  with locks.Locks("attached") as trial:
    return [id for id in range(4) if not trial.take([id])]


def count_replicas():
  program = tf.function(lambda: ipu.cross_replica_ops.cross_replica_sum(1.0))
  return ipu.ipu_strategy.IPUStrategy().run(program).numpy()


def test_it_holds_the_first_free_group_until_a_reset(others):
  others.take([1])
  configure(auto_select_ipus=2)
  assert (busy(), count_replicas()) == ([1, 2, 3], 2)
  assert not ipu.utils.running_on_ipu_model()
  ipu.config.reset_ipu_configuration()
  assert busy() == [1]


def test_a_device_can_be_selected_by_id():
  configure(select_ipus=5)
  assert (busy(), count_replicas()) == ([2, 3], 2)
  with pytest.raises(tf.errors.InvalidArgumentError, match="ids 0 to 6"):
    configure(select_ipus=7)


def test_free_ipus_in_different_groups_are_not_combined(others):
  others.take([1, 2])
  with pytest.raises(tf.errors.InternalError, match="Could not find an avail"):
    configure(auto_select_ipus=[1, 2])
  assert busy() == [1, 2]


def test_on_demand_waits_when_a_program_first_runs(others):
  others.take([0])
  configure(Type.ON_DEMAND, auto_select_ipus=4)
  assert busy() == [0]
  threading.Timer(0.5, others.close).start()
  assert (count_replicas(), busy()) == (4, [0, 1, 2, 3])


def test_on_demand_gives_up(others, monkeypatch):
  monkeypatch.setenv(
    "TF_POPLAR_FLAGS",
    "--use_on_demand --on_demand_device_timeout=100 "
    "--on_demand_device_poll_time=100",
  )
  others.take([0])
  configure(auto_select_ipus=4)
  with pytest.raises(tf.errors.InternalError, match="Timed out trying to find"):
    count_replicas()


def test_compiling_alone_needs_no_ipus():
  configure(Type.PRE_COMPILE, auto_select_ipus=4)
  assert (count_replicas(), busy()) == (0, [])
  configure(Type.NEVER, auto_select_ipus=4)
  assert busy() == []


def test_a_device_that_the_pod_lacks_is_refused():
  with pytest.raises(tf.errors.FailedPreconditionError, match="Unsupported n"):
    configure(auto_select_ipus=8)
  with pytest.raises(tf.errors.InvalidArgumentError, match="No IPU is config"):
    count_replicas()


def test_an_ipu_can_refuse_to_attach(monkeypatch):
  monkeypatch.setenv(faults.VARIABLE, "1:refuse")
  with pytest.raises(tf.errors.InternalError, match=r"attach to .* \[0, 1\]"):
    configure(auto_select_ipus=2)
  assert busy() == []
  configure(select_ipus=5)
  assert count_replicas() == 2


@pytest.mark.parametrize(("device", "is_right"), [(0, True), (1, False)])
def test_an_ipu_can_give_wrong_numbers(monkeypatch, device, is_right):
  monkeypatch.setenv(faults.VARIABLE, "1:wrong")
  configure(select_ipus=device)
  assert (count_replicas() == 1) == is_right
  with ipu.ipu_strategy.IPUStrategy().scope():
    model = keras.Sequential([keras.Input([1]), keras.layers.ReLU()])
    outputs = model.predict(np.float32([[-1], [2]]), batch_size=2, verbose=0)
  assert (outputs == [[0], [2]]).tolist() == [[is_right], [is_right]]


def test_an_ipu_can_hang(monkeypatch):
  monkeypatch.setenv(faults.VARIABLE, "0:hang")
  naps = iter(range(1000))
  monkeypatch.setattr(time, "sleep", lambda _: next(naps))
  with pytest.raises(StopIteration):
    configure(select_ipus=0)
