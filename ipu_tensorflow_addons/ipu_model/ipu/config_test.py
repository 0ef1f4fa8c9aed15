import copy

import pytest
import tensorflow as tf

from conformance.fixtures import ipu


@pytest.fixture
def config():
  ipu.config.reset_ipu_configuration()
  yield ipu.config.IPUConfig()
  ipu.config.reset_ipu_configuration()


def test_survives_json_and_copying(config):
  config.floating_point_behaviour.esr = (
    ipu.config.StochasticRoundingBehaviour.from_bool(True)
  )
  config.matmuls.poplar_options["partialsType"] = "half"
  other = ipu.config.IPUConfig()
  assert other.matmuls.poplar_options == {}
  other.from_json(copy.deepcopy(config).to_json())
  assert other.floating_point_behaviour.esr.name == "ON"
  assert other.to_dict()["matmuls.poplar_options"] == {"partialsType": "half"}
  assert config.get_attribute_metadata(
    "optimizations.enable_fast_math"
  ).deprecated


def test_attributes_are_checked(config):
  with pytest.raises(
    ValueError, match=r"not a valid attribute.*Did you mean 'io_tiles'"
  ):
    _ = config.io_tile
  with pytest.raises(TypeError, match="must be of type float"):
    config.io_tiles.available_memory_proportion = 1
  with pytest.raises(TypeError, match="must be of type Stochastic"):
    config.floating_point_behaviour.esr = True
  with pytest.raises(Exception, match="is a category"):
    config.optimizations.math = True


def test_only_what_is_applied_counts(config):
  with pytest.raises(RuntimeError, match="No IPU devices configured"):
    ipu.utils.get_ipu_config()
  config.auto_select_ipus = 2
  ipu.utils.configure_ipu_system(config)
  assert config.auto_select_ipus == [2]
  config.auto_select_ipus = (1, 4)
  assert ipu.utils.get_num_of_ipus_in_device("/device:IPU:0") == 2
  with pytest.warns(UserWarning, match="Resetting"):
    config.configure_ipu_system()
  assert ipu.utils.get_num_of_ipus_in_device("/device:IPU:1") == 4
  assert len(ipu.utils.get_ipu_config()) == 2


@pytest.mark.parametrize(
  ("options", "error", "words"),
  [
    ({"auto_select_ipus": 1, "select_ipus": 0}, Exception, "Only one of"),
    ({"select_ipus": [1]}, Exception, "IPU Model"),
    ({"select_ipus": [1, 1]}, ValueError, "unique"),
    (
      {"auto_select_ipus": 3},
      tf.errors.FailedPreconditionError,
      "Unsupported number",
    ),
    ({"device_connection.type": 3}, ValueError, "version"),
    ({"io_tiles.place_ops_on_io_tiles": True}, ValueError, "num_io_tiles"),
    (
      {"norms.experimental.distributed_batch_norm_replica_group_size": 0},
      ValueError,
      "at least 1",
    ),
  ],
)
def test_refused_configurations(config, options, error, words):
  config.from_dict(options)
  with pytest.raises(error, match=words):
    config.configure_ipu_system()


def test_pre_compile_gives_zeros(config):
  config.from_dict(
    {"device_connection.type": 3, "device_connection.version": "ipu2"}
  )
  config.configure_ipu_system()
  strategy, x = ipu.ipu_strategy.IPUStrategy(), tf.ones([2, 1])
  assert strategy.run(tf.function(lambda x: x + 1), [x]).numpy().tolist() == [
    [0],
    [0],
  ]
  with strategy.scope():
    model = tf.keras.Sequential(
      [tf.keras.layers.Dense(1, bias_initializer="ones")]
    )
  assert model.predict(x, batch_size=1).tolist() == [[0], [0]]


def test_the_hardware_decorators(monkeypatch):
  import unittest

  utils = ipu.test_utils
  monkeypatch.setenv("TF_IPU_COUNT", "2")
  monkeypatch.setenv("TF_POPLAR_FLAGS", "")
  assert utils.test_uses_ipus(2)(lambda: 5)() == 5
  assert utils.test_may_use_ipus_or_model(4, lambda: 5)() == 5
  for skipped in (utils.test_uses_ipus(4)(print), utils.skip_on_hw(print)):
    with pytest.raises(unittest.SkipTest):
      skipped()
  monkeypatch.setenv("TF_POPLAR_FLAGS", "--use_ipu_model")
  with pytest.raises(AssertionError, match="use_ipu_model"):
    utils.test_uses_ipus(2)(print)()


def test_what_is_not_modelled_imports_and_then_refuses():
  import libpvti
  import popdist
  import pva

  class Strategy(ipu.ipu_multi_worker_strategy.IPUMultiWorkerStrategy):
    pass

  for use, feature in [
    (Strategy, "clusters of workers"),
    (pva.openReport, "reports of cycles"),
  ]:
    with pytest.raises(NotImplementedError, match=feature):
      use()
  assert (popdist.getNumInstances(), popdist.isPopdistEnvSet()) == (1, False)
  channel = libpvti.createTraceChannel("a")
  with libpvti.Tracepoint(channel, "b"):
    assert libpvti.instrument_fn(channel)(lambda: 5)() == 5
