"""Tests the public functions. `planning` and `estimation` test the numbers."""

import copy

import numpy as np
import pytest
import tensorflow as tf
from tensorflow import keras

from ipu_tensorflow_addons.keras.experimental.auto_pipeline.prediction import (
  max_throughput,
  partition,
  partition_evaluate,
)
from ipu_tensorflow_addons.keras.experimental.auto_pipeline.utils import (
  keras_utils,
  pva_utils,
  types,
  types_utils,
)

CONFIG = {"memoryProportion": 0.5, "usePoplarEstimation": True}
# A byte for each cycle, and 100 bytes for each stage.
CLUSTER = {
  "clock": 2**30,
  "memory": 200 / 2**20,
  "connection": [
    {"recvGBps": 1, "recvIdleCycle": 100, "sendGBps": 1, "sendIdleCycle": 10},
    {"recvGBps": 1, "recvIdleCycle": 20, "sendGBps": 1, "sendIdleCycle": 200},
  ],
}
INF = 10**16


def layer_info(forward, **memory):
  info = types_utils.get_empty_layer_info()
  info["cycle"]["forward"] = forward
  info["memory"].update(memory)
  return info


PROFILE = {
  "layerName": ["a", "b", "c"],
  "layerType": ["x", "y", "x"],
  "layerInfo": [
    layer_info(5, inputs=1, outputs=2, exclusive={"parameter": 60}),
    layer_info(6, inputs=2, outputs=30, shared={"code_0": 8}),
    layer_info(20, inputs=30, outputs=4, exclusive={"parameter": 50}),
  ],
}
HOST = 100 + 1 + 200 + 4


def test_a_partition_and_its_stages():
  given = copy.deepcopy((PROFILE, CLUSTER, CONFIG))
  cuts = partition.get_auto_pipeline_partition_by_cycle_and_transfer(*given)
  assert cuts == [0, 1, 3]
  stages = partition_evaluate.estimate_pipelined_model_profile(*given[:2], cuts)
  assert [stage["cycle"]["total"] for stage in stages] == [
    5 + HOST + 10 + 2,
    26 + HOST + 20 + 2,
  ]
  assert stages[1]["memory"] == {
    "shared": {"code_0": 8},
    "exclusive": {"parameter": 50},
    "inputs": 2,
    "outputs": 4,
    "curActivation": 0,
    "maxTemporary": 0,
    "totalMemory": 58,
  }
  assert max_throughput.get_pipeline_cost(stages, 4) == 353 * 2 // 4
  assert given == (PROFILE, CLUSTER, CONFIG)


def test_the_matrices():
  cycles = partition.get_model_cost_matrix(PROFILE, 100)
  assert cycles.tolist() == [[5, 11, INF], [INF, 6, 26], [INF, INF, 20]]
  transfers = partition.get_transfer_cost_matrix(PROFILE, CLUSTER)
  assert cycles.dtype == transfers.dtype == np.int64
  assert transfers[:, 1].tolist() == [
    [INF, HOST + 40, HOST + 14],
    [INF, HOST + 22, HOST + 22],
  ]
  assert types_utils.transfer_cycle(CLUSTER, 0, PROFILE, 0, 1) == HOST + 40
  with pytest.raises(ValueError, match="not a range of the 3 layers"):
    types_utils.transfer_cycle(CLUSTER, 0, PROFILE, 0, 3)
  assert partition.INF == max_throughput.INF == INF


def test_aggregating_adds_to_what_is_there():
  stage, info = types_utils.get_empty_range_info(), PROFILE["layerInfo"][1]
  assert "inputs" not in stage["memory"]
  stage["memory"]["totalMemory"] = 1000
  for _ in range(2):
    assert types_utils.aggregate_info_inplace(stage, info) is stage
  assert stage["cycle"] == {"forward": 12, "backward": 0, "total": 0}
  assert stage["memory"]["totalMemory"] == 1008
  assert set(stage["memory"]) == set(types.MemoryRangeInfo.__annotations__)
  types_utils.copy_layer_info(info)["memory"]["shared"].clear()
  assert info["memory"]["shared"] == {"code_0": 8}


def test_comparing(capsys):
  estimate, actual = (
    types_utils.aggregate_info_inplace(types_utils.get_empty_range_info(), info)
    for info in (
      layer_info(3000, shared={"code_0": 2**20, "code_1": 2**20}),
      layer_info(4000, shared={"code": 2**20}),
    )
  )
  types_utils.compare_pipelined_model_profile([estimate], [actual])
  assert [row.split() for row in capsys.readouterr().out.splitlines()[1:]] == [
    ["forward,", "k", "cycles", "4.00", "3.00", "-1.00", "-25.0%"],
    ["total,", "MiB", "1.00", "2.00", "+1.00", "+100.0%"],
    ["code,", "MiB", "1.00", "2.00", "+1.00", "+100.0%"],
  ]


def test_keras_helpers():
  x, constant = keras.Input((3,), dtype="float16"), tf.zeros((2,))
  assert keras_utils.prepend_batchsize((None, None), 5) == (5, None)
  assert keras_utils.prepend_batchsize([2, 3], 5) == [2, 3]
  assert keras_utils.prepend_batchsize((), 5) == ()

  def size(tensor):
    return keras_utils.tf_tensor_size(tensor, 5)

  nest = {"x": x, "others": [constant, "text"]}
  mapped = keras_utils.tf_nested_map_structure_tensor(size, nest)
  assert mapped["x"] == 30 and mapped["others"][0] is constant
  mapped = keras_utils.tf_nested_map_structure_all_tensor(size, nest)
  assert mapped == {"x": 30, "others": [8, "text"]}
  sizes = keras_utils.parse_model_intermediate(create_model(), 5)
  assert np.array(sizes).tolist() == [[0, 0], [1280] * 2, [1280] * 2]


def create_model():
  dense = [keras.layers.Dense(64, use_bias=False) for _ in range(2)]
  return keras.Sequential([keras.Input((64,)), *dense])


def test_everything_says_that_it_is_estimated():
  config = {**CONFIG, "usePoplarEstimation": False, "ipu": "mk2"}
  with pytest.warns(UserWarning, match="only estimates"):
    profile = partition.create_model_profile(create_model, 2, config)
  assert (profile["source"], profile["ipu"]) == ("estimated", "mk2")
  (stage,) = partition_evaluate.estimate_pipelined_model_profile(
    profile, partition.get_cluster_info(1, "mk2"), [0, 2]
  )
  assert stage["source"] == "estimated"


def create_args(batch, ipus=1, **_):
  # A layer takes 16 KiB, and half a KiB for each sample.
  cluster = {**partition.get_cluster_info(ipus), "memory": 80 / 1024}
  return {
    "ipuConfig": None,
    "batchSize": batch,
    "autoPipeConfig": CONFIG,
    "clusterInfo": cluster,
  }


@pytest.mark.parametrize(
  "batches, ipus, expected",
  [
    ([4, 16, 17, 48, 49], [1], ({"ipus": 1, "batch": 16}, [0, 2])),
    ([4, 16, 17, 48, 49], [1, 2, 3], ({"ipus": 2, "batch": 48}, [0, 1, 2])),
    ([16, 17, 18], [1], ({"ipus": 1, "batch": 16}, [0, 2])),
    ([16], [1], ({"ipus": 1, "batch": 16}, [0, 2])),
    ([17], [1], ({}, [])),
  ],
)
def test_searching(batches, ipus, expected, capsys):
  assert expected == max_throughput.search_for_max_throughput(
    {"batch": batches}, {"ipus": ipus}, create_args, create_model
  )
  assert ("an estimated" in capsys.readouterr().out) == bool(expected[1])


def test_nested_bisection_keeps_the_first_of_equals():
  tried = []

  def refusing(spare, batch):
    tried.append((spare, batch))
    return create_args(batch) if spare + batch <= 3 else None

  best, _ = max_throughput.search_for_max_throughput(
    {"spare": [0, 1, 9], "batch": [1, 2]}, {}, refusing, create_model
  )
  assert tried == [(1, 2), (9, 2), (9, 1)]
  assert best == {"spare": 1, "batch": 2}
  best, _ = max_throughput.search_for_max_throughput(
    {}, {"spare": [1, 0], "batch": [2]}, refusing, create_model
  )
  assert best["spare"] == 1


@pytest.mark.parametrize("error", [KeyboardInterrupt, NameError])
def test_a_search_hides_no_fault(error):
  def fail():
    raise error

  search = max_throughput.search_for_max_throughput
  with pytest.raises(error):
    search({"batch": [1]}, {}, create_args, fail)
  with pytest.raises(ValueError, match=r"`cluster\.clock` is missing"):
    search({}, {}, lambda: {**create_args(1), "clusterInfo": {}}, create_model)


def test_a_search_with_open_or_fixed_sizes():
  def model_of(*shape):
    x = keras.Input(batch_shape=shape)
    return lambda: keras.Model(x, keras.layers.Dense(1)(x))

  def search(create_args, create_model):
    return max_throughput.search_for_max_throughput(
      {}, {"batch": [2, 4]}, create_args, create_model
    )[0]

  with pytest.raises(ValueError, match="needs every size"):
    search(create_args, model_of(None, None, 3))
  assert search(
    lambda batch: {**create_args(batch), "inputShapes": [(5, 3)]},
    model_of(None, None, 3),
  ) == {"batch": 4}
  with pytest.warns(UserWarning, match="fixes its batch size at 4"):
    assert search(create_args, model_of(4, 3)) == {"batch": 4}


def test_the_readers_of_reports_say_that_they_are_left_out():
  readers = [
    *(f for name, f in vars(pva_utils).items() if name.startswith("get_")),
    pva_utils.check_report,
    partition.parse_layer_profile,
    partition_evaluate.profile_pipelined_model,
    partition_evaluate.parse_pipelined_model_profile,
  ]
  assert len(readers) == 17
  for reader in readers:
    with pytest.raises(NotImplementedError, match=f"^{reader.__name__} reads"):
      reader("report", ipu_id=0)
