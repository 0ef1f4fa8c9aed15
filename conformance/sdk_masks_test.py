"""Our layers refuse a lost mask by themselves, under a mock of IPU Keras."""

import sys
import types

import pytest
import tensorflow as tf

from conformance import masked_models
from conformance.masked_models import CHAINS, KINDS
from ipu_tensorflow_addons.testing import marks

REFUSAL = "mask does not cross a pipeline stage"
# With an open batch size, nothing is lowered to Poplar, which the mock lacks.
SPEC = tf.TensorSpec([None, 4], tf.int32)


@pytest.fixture(autouse=True)
def sdk(monkeypatch):
  strategies = types.SimpleNamespace(IPUStrategyV1=type("Strategy", (), {}))
  ipu = types.SimpleNamespace(ipu_strategy=strategies)
  monkeypatch.setitem(sys.modules, "tensorflow.python.ipu", ipu)


def trace_on_ipu(function):
  with tf.device("/device:IPU:0"):
    return tf.function(function, autograph=False).get_concrete_function(SPEC)


def pipelined(model, parts, cut):
  """Has a model trace its two stages as IPU Keras does, in graphs apart."""

  def stage(layers):
    def run(x):
      for layer in layers:
        x = layer(x)
      return x

    return tf.function(run, autograph=False)

  class Extension(type(model)):
    def get_pipeline_stage_assignment(self):
      return [
        types.SimpleNamespace(
          is_nested_model=False,
          layer=part,
          pipeline_stage=None if cut is None else int(index >= cut),
        )
        for index, part in enumerate(parts)
      ]

    def predict(self):
      stages = [parts] if cut is None else [parts[:cut], parts[cut:]]

      def pipeline(x):
        for layers in stages:
          x = stage(layers)(x)
        return x

      return trace_on_ipu(pipeline)

    def fit(self):
      return trace_on_ipu(lambda x: stage(parts[cut:])(stage(parts[:cut])(x)))

  object.__setattr__(model, "__class__", Extension)
  return model


def is_refused(run):
  try:
    run()
  except ValueError as error:
    assert REFUSAL in str(error)
    return True
  return False


@pytest.mark.parametrize(
  "kind, name",
  [
    *(
      pytest.param(masked_models.functional, name, marks=marks.exhaustive)
      for name in CHAINS
    ),
    *((kind, "stock_user") for kind in KINDS),
  ],
)
def test_a_cut_is_refused_just_if_it_changes_the_result(kind, name):
  parts = CHAINS[name]()
  model = kind(parts)
  for cut in range(1, len(parts)):
    pipelined(model, parts, cut)
    for run, has_loss in ((model.predict, False), (model.fit, True)):
      expected = masked_models.changes_the_result(parts, cut, has_loss)
      assert is_refused(run) == expected, (cut, has_loss)


def test_a_model_that_runs_whole_keeps_its_mask():
  parts = CHAINS["stock_user"]()
  model = masked_models.functional(parts)
  assert not is_refused(pipelined(model, parts, None).predict)
  pipelined(model, parts, 1)
  assert not is_refused(lambda: trace_on_ipu(lambda x: model(x)))
  assert is_refused(model.predict)


@pytest.mark.parametrize(
  "method", ["evaluate", "train_on_batch", "export_for_ipu_serving"]
)
def test_a_trace_in_any_method_that_runs_the_pipeline(method):
  parts = CHAINS["stock_user"]()
  model = pipelined(masked_models.functional(parts), parts, 1)
  methods = {method: lambda self: trace_on_ipu(lambda x: parts[0](x))}
  extension = type("Extension", (type(model),), methods)
  object.__setattr__(model, "__class__", extension)
  assert is_refused(getattr(model, method))


@pytest.mark.parametrize("cut, expected", [(1, True), (2, False)])
def test_our_only_layer_is_inside_a_tf_function(cut, expected):
  class Block(tf.keras.layers.Layer):
    def __init__(self):
      super().__init__()
      self.embedding = CHAINS["no_mask"]()[0]
      self.embedding.build(SPEC.shape)

    @tf.function
    def call(self, ids):
      if ids[0, 0] < 0:
        ids = -ids
      return self.embedding(ids)

    def compute_mask(self, ids, mask=None):
      return ids != 0

  parts = [Block(), *CHAINS["stock_user"]()[1:]]
  # With another batch size than the pipeline's, so that `call` is traced again.
  ids = tf.keras.Input((4,), batch_size=2, dtype="int32")
  model = pipelined(tf.keras.Sequential([ids, *parts]), parts, cut)
  assert is_refused(model.predict) == expected
