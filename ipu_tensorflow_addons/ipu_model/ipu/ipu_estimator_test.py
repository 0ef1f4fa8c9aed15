"""The estimators, against gradient descent on one weight in NumPy."""

import numpy as np
import pytest
import tensorflow as tf

from conformance import fixtures
from conformance.fixtures import ipu
from ipu_tensorflow_addons.compat import tf_internals

v1 = tf.compat.v1
X = np.arange(1, 17, dtype=np.float32).reshape(8, 2) / 16
Estimator = ipu.ipu_estimator.IPUEstimator
Spec = ipu.ipu_estimator.IPUEstimatorSpec
HAS_ESTIMATORS = hasattr(tf, "estimator")
needs_estimators = pytest.mark.skipif(
  not HAS_ESTIMATORS, reason="This TensorFlow has no tf.estimator."
)


def run_config(directory, steps=4, replicas=1, shards=1):
  options = ipu.config.IPUConfig()
  options.auto_select_ipus = replicas * shards
  own = ipu.ipu_run_config.IPURunConfig(steps, options, replicas, shards)
  return ipu.ipu_run_config.RunConfig(own, model_dir=str(directory))


def batches():
  return tf.data.Dataset.from_tensor_slices((X, 3 * X)).repeat()


def weight():
  return v1.get_variable("w", initializer=0.0)


def descend(batches_in_a_step):
  w = 0.0
  for x in X.astype(np.float64).reshape(-1, batches_in_a_step * 2):
    w -= 0.5 * np.mean(2 * (w - 3) * x**2)
  return w


def model_fn(features, labels, mode, params):
  y = weight() * features
  if mode == "infer":
    return Spec(mode, predictions={"y": y})
  loss = tf.reduce_mean((y - labels) ** 2)
  optimizer = ipu.optimizers.CrossReplicaOptimizer(
    v1.train.GradientDescentOptimizer(0.5)
  )
  step = v1.train.get_global_step() if params.get("advances") else None
  metrics = {"eval_metric_ops": {"x": v1.metrics.mean(features)}}
  if params.get("on_host"):
    metrics = {
      "eval_metrics": (lambda x: {"x": v1.metrics.mean(x)}, [features])
    }
  train_op = optimizer.minimize(loss, step) if mode == "train" else None
  return Spec(mode, loss=loss, train_op=train_op, **metrics)


@needs_estimators
@pytest.mark.parametrize("replicas, on_host", [(1, True), (2, False)])
def test_it_trains_evaluates_and_predicts(tmp_path, replicas, on_host):
  config = run_config(tmp_path, 2, replicas)
  estimator = Estimator(model_fn, config=config, params={"on_host": on_host})
  estimator.train(batches, steps=8 // replicas)
  w = descend(replicas)
  assert estimator.get_variable_value("w") == pytest.approx(w)
  assert estimator.get_variable_value("global_step") == 8 // replicas

  results = estimator.evaluate(batches, steps=8 // replicas)
  assert results["x"] == pytest.approx(X.mean())
  assert results["loss"] == pytest.approx(np.mean(((w - 3) * X) ** 2), 1e-4)

  rows = estimator.predict(batches, num_predictions=6)
  outputs = np.ravel([row["y"] for row in rows])
  np.testing.assert_allclose(outputs, w * X.ravel()[: 6 * replicas], 1e-5)


@needs_estimators
def test_refusals(tmp_path):
  config = run_config(tmp_path)
  estimator = Estimator(model_fn, config=config, params={"advances": True})
  with pytest.raises(ValueError, match="multiple of iterations_per_loop"):
    estimator.train(batches, steps=3)
  with pytest.raises(ValueError, match="Illegal increment"):
    estimator.train(batches, steps=4)


@needs_estimators
def test_a_pipeline(tmp_path):
  module = ipu.ipu_pipeline_estimator

  def stages(mode):
    return module.IPUPipelineEstimatorSpec(
      mode,
      [
        lambda x, y: (weight() * x, y),
        lambda z, y: tf.reduce_mean((z - y) ** 2),
      ],
      4,
      eval_metrics_fn=lambda losses: {"loss": losses},
      optimizer_function=lambda loss: (
        ipu.pipelining_ops.OptimizerFunctionOutput(
          v1.train.GradientDescentOptimizer(0.5 / 4), loss
        )
      ),
    )

  config = run_config(tmp_path, 8, shards=2)
  estimator = module.IPUPipelineEstimator(stages, config=config)
  w = estimator.train(batches, steps=8).get_variable_value("w")
  assert w == pytest.approx(descend(4))
  losses = np.mean(((w - 3) * X) ** 2, axis=1)
  assert estimator.evaluate(batches, 8)["loss"] == pytest.approx(losses.mean())
  predictions = estimator.predict(batches, None, None, None, False, 8)
  np.testing.assert_allclose(list(predictions), losses, 1e-5)


@pytest.mark.skipif(HAS_ESTIMATORS, reason="This TensorFlow has tf.estimator.")
def test_with_no_tf_estimator_the_way_out_is_named():
  with pytest.raises(NotImplementedError, match=r"TensorFlow 2\.15 or earlier"):
    Estimator(model_fn)


def test_the_hook_logs_every_other_run(monkeypatch):
  fixtures.strategy(1)
  lines = []
  with tf.Graph().as_default():
    hook = ipu.ipu_session_run_hooks.IPULoggingTensorHook(2)
    x = v1.placeholder(tf.float32, [])
    with ipu.scopes.ipu_scope("/device:IPU:0"):
      run = ipu.ipu_compiler.compile(lambda x: hook.log({"y": 2 * x}), [x])
    with v1.train.MonitoredSession(hooks=[hook]) as session:
      monkeypatch.setattr(tf_internals.tf_logging, "info", lines.append)
      for value in range(3):
        session.run(run, {x: value})
  assert lines[0] == "y = 0.0" and lines[1].startswith("y = 4.0 (")
  assert len(lines) == 2
