import os
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf

from conformance import fixtures
from conformance.fixtures import ipu
from ipu_tensorflow_addons.testing import marks

keras = tf.keras
Dense, Stage = keras.layers.Dense, keras.ipu.PipelineStage
Schedule = ipu.pipelining_ops.PipelineSchedule
X = np.ones((12, 2), np.float32)


@pytest.fixture(autouse=True)
def scope():
  with fixtures.strategy(2).scope():
    yield


def functional():
  inputs = keras.Input((2,))
  with Stage(0):
    shared = Dense(2, name="shared")
  x = shared(inputs)
  with Stage(1):
    x = keras.layers.Add(name="add")([shared(x), inputs])
  return keras.Model(inputs, x, name="model")


class Subclassed(keras.Model):
  def __init__(self):
    super().__init__()
    self.first, self.second = Dense(2, name="first"), Dense(2, name="second")

  def call(self, x):
    return self.second(2 * self.first(self.first(x)))


def summary(model):
  entries = model.get_pipeline_stage_assignment()
  return [(e.layer.name, e.node_index, e.pipeline_stage) for e in entries]


def assign(model, stages):
  entries = model.get_pipeline_stage_assignment()
  for entry, stage in zip(entries, stages):
    entry.pipeline_stage = stage
  model.set_pipeline_stage_assignment(entries)


def fit(model, steps=4, **options):
  model.set_pipelining_options(steps, **options)
  model.compile("sgd", "mse", steps_per_execution=steps or 4)
  return model.fit(X, X, batch_size=1, verbose=0)


def test_scopes_and_the_summary():
  model, lines = functional(), []
  assert summary(model) == [("shared", 0, 0), ("shared", 1, 1), ("add", 0, 1)]
  model.print_pipeline_stage_assignment_summary(print_fn=lines.append)
  assert lines[0] == 'Model: "model"' and {len(line) for line in lines[1:]} == {
    89
  }
  assert lines[6].split() == ["shared", "(Dense)", "(1)", "shared", "1"]
  model.reset_pipeline_stage_assignment()
  assert [stage for *_, stage in summary(model)] == [None] * 3


def test_a_subclassed_model():
  model = Subclassed()
  with pytest.raises(RuntimeError, match="has not been built yet"):
    model.get_pipeline_stage_assignment()
  model.build((1, 2))
  with pytest.raises(
    ValueError, match="has a dependency from a pipeline stage"
  ):
    assign(model, [0, 1, 0])
  assign(model, [0, 1, 1])
  assert summary(model) == [("first", 0, 0), ("first", 1, 1), ("second", 0, 1)]
  with pytest.raises(tf.errors.UnimplementedError, match="on the same IPU"):
    fit(model)
  fit(model, device_mapping=[1, 1])
  assert model.optimizer.iterations.numpy() == 3


def test_a_nested_model():
  inner = keras.Sequential([Dense(2), Dense(2)])
  model = keras.Sequential([keras.Input((2,)), Dense(2), inner])
  first, nested = model.get_pipeline_stage_assignment()
  assert nested.is_nested_model and nested.nested_model is inner
  for entry, stage in zip(
    [first, *nested.pipeline_stage_assignments], [0, 0, 1]
  ):
    entry.pipeline_stage = stage
  model.set_pipeline_stage_assignment([first, nested])
  with pytest.raises(
    tf.errors.FailedPreconditionError, match="must be a multiple of 4"
  ):
    fit(model, 2)


@pytest.mark.parametrize("name", ["model.h5", "model"])
def test_saving_keeps_the_options(tmp_path, name):
  model = functional()
  model.set_pipelining_options(
    4, [1, 0], gradient_accumulation_reduction_method="mean"
  )
  model.save(str(tmp_path / name))
  for copy in (
    keras.models.load_model(str(tmp_path / name)),
    keras.Model.from_config(model.get_config()),
  ):
    assert [stage for *_, stage in summary(copy)] == [0, 1, 1]
    saved = copy.get_config()["layers"][0]["ipu_options"]
    assert (
      saved["pipelining_steps"],
      saved["device_mapping"],
      saved["reduction"],
    ) == (4, [1, 0], "MEAN")


@pytest.mark.parametrize(
  ("use", "error", "words"),
  [
    (
      lambda m: m.set_pipeline_stage_assignment(1),
      ValueError,
      "needs to be a list",
    ),
    (
      lambda m: m.set_pipeline_stage_assignment([]),
      ValueError,
      "does not match the number of layers",
    ),
    (
      lambda m: m.set_pipeline_stage_assignment(
        m.get_pipeline_stage_assignment()[::-1]
      ),
      ValueError,
      "does not match the post-order",
    ),
    (
      lambda m: assign(m, [0, None]),
      ValueError,
      "has not been assigned a pipeline stage",
    ),
    (
      lambda m: assign(m, [0, 2, 2]) or fit(m, device_mapping=[0, 1]),
      RuntimeError,
      "All stages in a pipeline must have",
    ),
    (lambda m: assign(m, [0, 0, 0]) or fit(m, 2), ValueError, "at least two"),
    (
      lambda m: assign(m, [0, 1, 2]) or fit(m, 6),
      ValueError,
      "requires a multiple of 4",
    ),
    (lambda m: fit(m, None), ValueError, "has not been set through"),
    (
      lambda m: fit(m, device_mapping=[1]),
      ValueError,
      "Each stage must be mapped",
    ),
    (lambda m: fit(m, device_mapping="01"), ValueError, "list of integers"),
    (lambda m: fit(m, repeat_count=1), ValueError, "Found"),
    (
      lambda m: fit(m, 3, pipeline_schedule=Schedule.Interleaved),
      tf.errors.FailedPreconditionError,
      "multiple of 2",
    ),
    (
      lambda m: fit(
        m, 2, device_mapping=[0, 0], pipeline_schedule=Schedule.Interleaved
      ),
      NotImplementedError,
      "one IPU",
    ),
    (
      lambda m: m.predict(X, batch_size=1),
      tf.errors.FailedPreconditionError,
      "multiple of 2",
    ),
    (
      lambda _: keras.Sequential(
        [Dense(1), Dense(1)]
      ).set_pipeline_stage_assignment([0, 2]),
      ValueError,
      "or the next",
    ),
  ],
)
def test_refusals(use, error, words):
  with pytest.raises(error, match=words):
    use(functional())


def test_refused_scopes():
  with pytest.raises(ValueError, match="not a valid pipeline stage"), Stage(-1):
    pass
  with Stage(0), pytest.raises(RuntimeError, match="nested"), Stage(1):
    pass
  inputs = keras.Input((2,))
  with Stage(0):
    x = Dense(2)(inputs)
  with pytest.raises(
    ValueError, match="must have an associated pipeline stage"
  ):
    keras.Model(inputs, Dense(2)(x))


def test_the_sequential_schedule_takes_any_depth():
  options = {"pipeline_schedule": Schedule.Sequential, "device_mapping": [1, 1]}
  assert len(fit(functional(), 3, **options).history["loss"]) == 1


def test_one_batch_is_no_update_of_several():
  def model():
    result = keras.Sequential([keras.Input((2,)), Dense(2), Dense(2)])
    result.compile("sgd", "mse")
    return result

  replicated = model()
  with pytest.raises(NotImplementedError, match="Use fit"):
    replicated.train_on_batch(X, X)
  np.testing.assert_allclose(
    replicated.predict_on_batch(X), replicated(X), atol=1e-6
  )
  fixtures.strategy(1)
  plain, accumulating, pipelined = model(), model(), model()
  accumulating.set_gradient_accumulation_options(2)
  for each in (plain, pipelined):
    each.train_on_batch(X, X)
    assert each.optimizer.iterations.numpy() == 1
  pipelined.set_pipeline_stage_assignment([0, 1])
  for each in (accumulating, pipelined):
    with pytest.raises(NotImplementedError, match="Use fit"):
      each.train_on_batch(X, X)


@marks.exhaustive
def test_a_model_can_be_made_at_the_top_level_of_a_script():
  script = """
import conformance.fixtures
import tensorflow as tf
x = tf.keras.Input((2,))
print(tf.keras.Model(x, tf.keras.layers.Dense(1)(x)).output_shape)
"""
  environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
  printed = subprocess.check_output(
    [sys.executable, "-c", script], env=environment, text=True
  )
  assert printed == "(None, 1)\n"


def test_compile_drops_no_argument():
  with pytest.raises(TypeError, match="multiple values"):
    functional().compile("sgd", optimizer="adam")
  with pytest.raises(TypeError, match="Name the later ones"):
    functional().compile("sgd", "mse", *[None] * 5, True)
