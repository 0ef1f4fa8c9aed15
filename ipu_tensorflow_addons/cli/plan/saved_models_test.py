import json
import os
import zipfile

import h5py
import pytest
import tensorflow as tf
from tensorflow import keras

from ipu_tensorflow_addons.cli.plan import saved_models
from ipu_tensorflow_addons.compat import KERAS_3, models, pure_functions
from ipu_tensorflow_addons.keras import layers
from ipu_tensorflow_addons.migration import model_files, safe_configs
from ipu_tensorflow_addons.planning.estimation import profiles
from ipu_tensorflow_addons.testing import marks


def saved(directory, *parts):
  model = keras.Sequential([keras.Input((5, 3)), *parts])
  for kind in models.formats(model):
    path = str(directory / f"my model.{kind}")
    model.save(path)
    yield path


def test_each_format_with_our_layers(tmp_path):
  for path in saved(tmp_path, layers.LSTM(4), keras.layers.Dense(2)):
    profile = saved_models.profile(path, 3, "bow", None)
    assert profile["layerFlops"] == [2 * 3 * 5 * 7 * 16, 2 * 3 * 4 * 2]


def test_code_in_a_file_does_not_run(tmp_path):
  sign = tmp_path / "it ran"
  code = eval(f"lambda x: (open({str(sign)!r}, 'w').close(), x)[1]")
  for path in saved(tmp_path, keras.layers.Lambda(code)):
    sign.unlink(missing_ok=True)
    if path.endswith("saved_model"):  # It has the graph that the code made.
      assert saved_models.profile(path, 1, "bow", None)["layerFlops"] == [0]
    else:
      with pytest.raises(ValueError, match=r"(?i)safely.*lambda"):
        saved_models.profile(path, 1, "bow", None)
    assert not sign.exists()


def test_an_unknown_layer_is_named(tmp_path):
  class Mine(keras.layers.Layer):
    def call(self, x):
      return x

  with pytest.raises(ValueError, match=r"Mine.*--model") as raised:
    saved_models.profile(next(saved(tmp_path, Mine())), 1, "bow", None)
  assert len(str(raised.value)) < 400

  x, path = keras.Input((3,)), str(tmp_path / "functional.keras")
  keras.Model(x, Mine()(x)).save(path)
  with pytest.raises(ValueError, match="Mine"):
    saved_models.profile(path, 1, "bow", None)


def test_a_damaged_file_or_a_wrong_shape_gets_one_line(tmp_path):
  path = str(tmp_path / "model.keras")
  convolution = keras.layers.Conv1D(1, 3)
  keras.Sequential([keras.Input((None, 3)), convolution]).save(path)
  with pytest.raises(ValueError, match=r"^It cannot be traced[ -~]*$"):
    saved_models.profile(path, 1, "bow", [[1, 3]])
  os.truncate(path, 1000)
  with pytest.raises(ValueError, match=r"^[ -~]*(cut short|truncated)[ -~]*$"):
    saved_models.profile(path, 1, "bow", None)


def plan(path):
  return saved_models.profile(str(path), 1, "bow", None)


def config_of(path):
  if zipfile.is_zipfile(path):
    with zipfile.ZipFile(path) as archive:
      return json.loads(archive.read("config.json"))
  with h5py.File(path, "r") as file:
    return json.loads(file.attrs["model_config"])


def write(path, config, compression=zipfile.ZIP_DEFLATED):
  """Writes a model's file that has this config, and no weights."""
  text = config if isinstance(config, str) else json.dumps(config)
  if str(path).endswith(".keras"):
    with zipfile.ZipFile(path, "w", compression) as archive:
      archive.writestr("config.json", text)
  else:
    with h5py.File(path, "w") as file:
      file.attrs["model_config"] = text
  return path


def with_a_config(directory, *parts):
  """Yields each single file of a model, its config, and its last layer's."""
  for path in saved(directory, *parts):
    if os.path.isfile(path):
      config = config_of(path)
      yield path, config, config["config"]["layers"][-1]


def test_an_ordinary_model_has_the_profile_that_it_had_in_memory(tmp_path):
  x = keras.Input((8, 3))
  ops = keras.ops if KERAS_3 else tf
  y = keras.layers.Conv1D(
    4,
    3,
    activation="swish",
    kernel_initializer="he_normal",
    kernel_regularizer="l2",
    kernel_constraint="non_neg",
  )(x)
  y = keras.layers.Normalization()(keras.layers.BatchNormalization()(y))
  y = ops.reshape(ops.tanh(2 * y[:, 1:] - 1) / 3, (-1, 10, 2))
  y = keras.layers.TimeDistributed(keras.layers.Dense(4))(y)[:, 0]
  inner = keras.Sequential([keras.Input((4,)), keras.layers.Dense(4)])
  model = keras.Model(x, keras.layers.Dropout(0.5)(inner(inner(y))))
  model.compile("adam", "mse", metrics=["mae"])
  model.test_on_batch(tf.ones([1, 8, 3]), tf.ones([1, 4]))
  expected = profiles.estimate(model, 1)
  # Keras 3 cannot read its operations back from an HDF5 file.
  for kind in ["keras"] if KERAS_3 else models.formats(model):
    model.save(str(tmp_path / f"m.{kind}"))
    profile = plan(tmp_path / f"m.{kind}")
    for key in ("layerInfo", "layerFlops", "layerParameters"):
      assert profile[key] == expected[key], (kind, key)


def test_huge_weights_are_counted_and_not_made(tmp_path):
  for path, config, dense in with_a_config(tmp_path, keras.layers.Dense(2)):
    dense["config"]["units"] = 2_000_000_000
    profile = plan(write(path, config))
    assert profile["layerParameters"] == [8_000_000_000]


@pytest.mark.parametrize(
  "name", ["TFOpLambda", "SlicingOpLambda", "ipu_model>TensorFlowOp"]
)
@pytest.mark.parametrize("function", ["io.write_file", "raw_ops.WriteFile"])
def test_an_op_layer_writes_no_file(tmp_path, name, function):
  marker = tmp_path / "it ran"
  x, path = keras.Input((3,)), str(tmp_path / "m.h5")
  keras.Model(x, keras.layers.Dense(1, name="op")(x)).save(path)
  config = config_of(path)
  arguments = {"filename": str(marker), "contents": "x"}
  config["config"]["layers"][-1].update(
    class_name=name, config={"name": "op", "function": function}
  )
  if KERAS_3:
    config["config"]["layers"][-1]["config"]["arguments"] = [[], arguments]
  else:
    node = ["_CONSTANT_VALUE", -1, str(marker), {"contents": "x"}]
    config["config"]["layers"][-1]["inbound_nodes"] = [node]
  with pytest.raises(ValueError, match=f"safely.*({function}|not known)"):
    plan(write(path, config))
  assert not marker.exists()


def test_an_op_layer_that_only_computes_may_load():
  # On Keras 3, it is the class that a program under `ipu-addons run` saves.
  name = "ipu_model>TensorFlowOp" if KERAS_3 else "TFOpLambda"
  layer = {"class_name": name, "config": {"function": "math.tanh"}}
  assert safe_configs.screened(layer) == layer


def function(module, name):
  return {"module": module, "class_name": "function", "config": name}


@pytest.mark.parametrize(
  "key, value",
  [
    ("activation", function("planted", "run")),
    ("activation", function("builtins", "print")),
    ("activation", function("keras.utils", "set_random_seed")),
    ("activation", function("keras.activations", "deserialize")),
    ("activation", "deserialize"),
    ("activation", {"class_name": "__lambda__", "config": {"value": ""}}),
    ("bias_initializer", {"module": "planted", "class_name": "Zeros"}),
    ("bias_constraint", {"class_name": "deserialize_keras_object"}),
    ("bias_regularizer", {"class_name": "TFSMLayer", "config": {}}),
    ("dtype", {"class_name": "TorchModuleWrapper", "config": {}}),
    ("dtype", {"class_name": "TypeSpec", "type_spec": "tf.data.DatasetSpec"}),
    ("vocabulary", "words.txt"),
    ("dropout_fn", ["code", None, None]),
    ("attr_name", "tofile"),
    ("cls_symbol", "io.gfile.GFile"),
    ("node_def", {"op": "WriteFile"}),
  ],
  ids=str,
)
def test_what_is_not_known_to_be_safe_is_refused(key, value):
  dense = {"class_name": "Dense", "config": {"units": 1}}
  assert safe_configs.screened([dense]) == [dense]
  dense["config"][key] = value
  with pytest.raises(safe_configs.Unsafe):
    safe_configs.screened({"layers": [dense]})


@pytest.mark.parametrize(
  "source", [{"module": "planted"}, {"registered_name": "planted"}], ids=str
)
@pytest.mark.parametrize(
  "node",
  [
    {},
    {"class_name": "Dense"},
    {"class_name": "TensorShape"},
    {"class_name": "__tuple__"},
    {"class_name": "TypeSpec", "type_spec": "tf.TensorSpec"},
    {
      "class_name": "__typespec__",
      "spec_name": "TensorSpec",
      "module": tf.TensorSpec.__module__,
    },
  ],
  ids=lambda node: node.get("class_name"),
)
def test_no_dictionary_names_a_source_of_its_own(node, source):
  assert safe_configs.screened(node) == node
  with pytest.raises(safe_configs.Unsafe, match="planted"):
    safe_configs.screened({**node, **source})
  hidden = safe_configs.screened({**node, **source}, hide_unsafe=True)
  assert "planted" not in hidden.values()


def test_an_input_may_be_called_module():
  config = {"input_layers": {"module": ["module", 0, 0]}}
  assert safe_configs.screened(config) == config


def test_parsing_and_sampling_are_pure_unless_they_read_files():
  operations = pure_functions.pure_operations()
  assert operations >= {"StringToNumber", "DecodeRaw", "Mfcc", "CudnnRNNV3"}
  assert operations >= {"UniformCandidateSampler", "ResourceScatterNdAdd"}
  assert operations.isdisjoint(
    ["DecodeProtoV2", "FixedUnigramCandidateSampler", "PrintV2"]
  )
  assert pure_functions.is_pure_function("io.decode_csv")
  assert not pure_functions.is_pure_function(
    "random.fixed_unigram_candidate_sampler"
  )


def test_no_module_is_imported_for_a_file(tmp_path, monkeypatch):
  marker = tmp_path / "it ran"
  (tmp_path / "keras_hub.py").write_text(f"open({str(marker)!r}, 'w')")
  monkeypatch.syspath_prepend(tmp_path)
  for path, config, dense in with_a_config(tmp_path, keras.layers.Dense(2)):
    config["compile_config"] = {"loss": function("keras_hub", "loss")}
    assert plan(write(path, config))["layerParameters"] == [8]
    shape = {"class_name": "TensorShape", "module": "keras_hub", "config": {}}
    with pytest.raises(ValueError, match="names the module 'keras_hub'"):
      plan(write(path, shape))
    dense["module"] = "keras_hub"
    with pytest.raises(ValueError, match="from the module 'keras_hub'"):
      plan(write(path, config))
  assert not marker.exists()


def test_a_vocabulary_is_not_read_from_a_path(tmp_path):
  lookup = keras.layers.IntegerLookup(vocabulary=[5, 6], output_mode="count")
  model = keras.Sequential(
    [keras.Input((3,), dtype="int64"), lookup, keras.layers.Dense(1)]
  )
  config = json.loads(model.to_json())
  path = tmp_path / ("m.keras" if KERAS_3 else "m.h5")
  assert plan(write(path, config))["layerParameters"] == [0, 4]
  (tmp_path / "words").write_text("5\n6\n")
  config["config"]["layers"][1]["config"]["vocabulary"] = f"{tmp_path}/words"
  with pytest.raises(ValueError, match="vocabulary from a path"):
    plan(write(path, config))


def test_weights_that_point_to_other_files_are_not_followed(tmp_path):
  pipe = str(tmp_path / "pipe")  # Whoever opened it would wait for ever.
  os.mkfifo(pipe)
  for path, config, _ in with_a_config(tmp_path, keras.layers.Dense(2)):
    if path.endswith(".h5"):
      with h5py.File(write(path, config), "a") as file:
        file["model_weights"] = h5py.ExternalLink(pipe, "/")
        file.create_dataset("optimizer_weights", [1], external=[(pipe, 0, 4)])
      assert plan(path)["layerParameters"] == [8]
  (tmp_path / "directory").mkdir()
  os.mkfifo(tmp_path / "directory/config.json")
  for path in (pipe, tmp_path / "directory"):
    with pytest.raises(ValueError, match="a pipe"):
      plan(path)


def test_limits_on_a_config(tmp_path, monkeypatch):
  monkeypatch.setattr(model_files, "MAX_CONFIG_BYTES", 2**20)
  doubling = {"class_name": "Dense", "config": {"units": 1}}
  for _ in range(40):
    twice = {**doubling, "inbound_nodes": [[], []]}
    doubling = {"class_name": "Functional", "config": {"layers": [twice]}}
  for name, config, words in [
    ("m.keras", " " * 2**21, "over the limit, 1 MiB"),
    ("m.h5", " " * 2**21, "over the limit, 1 MiB"),
    ("m.h5", "[" * 300 + "]" * 300, "nested more than 200"),
    ("m.h5", "[" * 100_000, "nested too deeply"),
    ("m.h5", doubling, "1,099,511,627,776 calls"),
  ]:
    with pytest.raises(ValueError, match=words):
      plan(write(tmp_path / name, config))
  with pytest.raises(ValueError, match="other than deflate"):
    plan(write(tmp_path / "m.keras", "{}", zipfile.ZIP_BZIP2))


@marks.exhaustive
def test_limits_on_memory_and_time(tmp_path, monkeypatch):
  unrolled = keras.layers.SimpleRNN(1, unroll=True)
  path, config, last = list(with_a_config(tmp_path, unrolled))[-1]
  text = json.dumps(config).replace("null, 5, 3", "null, 100000, 3")
  with monkeypatch.context() as patch:
    patch.setattr(saved_models, "SECONDS", 0.5)
    with pytest.raises(ValueError, match="within the limit, 1 s"):
      plan(write(path, text))
  statistics = {"name": "n", "axis": [1, 2], "mean": 0.0, "variance": 1.0}
  last.update(class_name="Normalization", config=statistics)
  text = json.dumps(config).replace("null, 5, 3", "null, 1000000000, 3")
  with pytest.raises(ValueError, match="more memory than the limit, 3 GiB"):
    plan(write(path, text))


class Writer(keras.layers.Layer):
  def call(self, x):
    tf.io.write_file(self.marker, "x")
    return x


def test_a_saved_model_is_planned_only_if_its_graph_only_computes(tmp_path):
  class Doubler(keras.layers.Layer):
    def build(self, shape):
      self.kernel = self.add_weight(name="kernel", shape=(3, 2))

    def call(self, x):
      return tf.strings.to_number(tf.as_string(2 * x)) @ self.kernel

  writer = Writer()
  writer.marker = str(tmp_path / "it ran")
  for name, layer in (("pure", Doubler()), ("impure", writer)):
    model = keras.Sequential([keras.Input((3,)), layer])
    (model.export if KERAS_3 else model.save)(str(tmp_path / name))
  with pytest.raises(ValueError, match="Keras 2" if KERAS_3 else "WriteFile"):
    plan(tmp_path / "impure")
  assert not os.path.exists(writer.marker)
  if not KERAS_3:
    assert plan(tmp_path / "pure")["layerParameters"] == [6]
