"""Exports a model, runs the export elsewhere, and compares the outputs."""

from __future__ import annotations

import dataclasses
import functools
import tempfile
from typing import Any, Callable, NamedTuple, Sequence

import keras
import numpy as np
import tensorflow as tf

from ipu_tensorflow_addons._support import isolation
from ipu_tensorflow_addons._typing import Layer, Model, Nest
from ipu_tensorflow_addons.cli import common, errors
from ipu_tensorflow_addons.cli.convert import runtimes
from ipu_tensorflow_addons.compat import KERAS_3, keras_internals, patching

# By the coarsest dtype in which a model computes, how far an output may differ,
# as a share of its largest magnitude.
TOLERANCES = {
  "bfloat16": 6e-2,
  "float16": 1e-2,
  "float32": 1e-4,
  "float64": 1e-6,
}

_SUFFIXES = {
  "keras": ".keras",
  "onnx": ".onnx",
  "saved_model": "",
  "tflite": ".tflite",
}
_EXPORTERS = {"onnx": "onnx", "tflite": "litert"}
_RUNTIME_SECONDS = 3600

# The flat inputs of each of the calls by which models are compared.
Rounds = Sequence[Sequence[np.ndarray]]


class CannotExport(ValueError):
  """An exporter refused a model, or its runtime refused the result."""


class Difference(NamedTuple):
  """The largest difference in one output, and how large it may be."""

  difference: float
  tolerance: float

  @property
  def is_too_large(self) -> bool:
    return not self.difference <= self.tolerance


class Trial(NamedTuple):
  """An export, the runtime that ran it, and how each output differed."""

  path: str
  runtime: str
  differences: list[Difference]


@dataclasses.dataclass(frozen=True)
class Prover:
  """Makes and checks exports in one format.

  Attributes:
    format: A key of `_SUFFIXES`.
    scratch: The directory for the files.
    source: The file and function of the user's that built the model, if any.
  """

  format: str
  scratch: str
  source: Sequence[str] | None

  def trial(
    self, old: Model, new: Model, signature: Nest, rounds: Rounds
  ) -> Trial:
    """Exports `new`, and compares its runtime's outputs with `old`'s."""
    folder = tempfile.mkdtemp(dir=self.scratch)
    path = f"{folder}/model{_SUFFIXES[self.format]}"
    _reset_states(new)
    try:
      self._export(new, path, signature)
    except Exception as error:
      raise CannotExport(
        f"The exporter failed: {errors.first_sentence(errors.root_of(error))}."
      ) from None
    _reset_states(old)
    expected = [outputs_of(old, signature, inputs) for inputs in rounds]
    files = [f"{folder}/{index}.npz" for index in range(len(rounds))]
    for file, inputs in zip(files, rounds):
      runtimes.save_arrays(file, inputs)
    runtime = self._run(new, path, signature, files)
    actual = list(map(runtimes.load_arrays, files))
    if len(actual[0]) != len(expected[0]):
      raise CannotExport(
        f"The export has {len(actual[0])} outputs, and not {len(expected[0])}."
      )
    tolerance = _tolerance(old)
    differences = [
      _compare(wanted, got, tolerance)
      for wanted, got in zip(zip(*expected), zip(*actual))
    ]
    return Trial(path, runtime, differences)

  def _export(self, model: Model, path: str, signature: Nest) -> None:
    if self.format == "keras":
      model.save(path)
    elif self.format == "saved_model":
      # `model.export` lets each layer choose `training`, and some choose True.
      archive = keras.export.ExportArchive()
      archive.track(model)
      infer = functools.partial(model.__call__, training=False)
      archive.add_endpoint("serve", infer, [signature])
      archive.write_out(path, verbose=False)
    else:
      with fold_steps_into_the_batch.applied():
        model.export(
          path,
          format=_EXPORTERS[self.format],
          input_signature=[signature],
          verbose=False,
        )

  def _run(
    self, model: Model, path: str, signature: Nest, files: Sequence[str]
  ) -> str:
    specs = tf.nest.flatten(signature)
    owners = owners_of(model)
    request = {
      "format": self.format,
      "path": path,
      "rounds": files,
      "structure": tf.nest.pack_sequence_as(signature, range(len(specs))),
      "input_names": [spec.name for spec in specs],
      "needs_package": "ipu_tensorflow_addons" in owners,
      "source": self.source
      if owners - {"keras", "ipu_tensorflow_addons"}
      else None,
    }
    try:
      with isolation.Worker(_RUNTIME_SECONDS) as worker:
        return worker.call(runtimes.__name__, "run", request)
    except isolation.Failure as error:
      raise CannotExport(
        "Its runtime cannot run the export: "
        f"{common.reason(error).rstrip('.')}."
      ) from None

  def first_layer_that_differs(
    self,
    old: Model,
    rewrite: Callable[[Model], Model],
    signature: Nest,
    rounds: Rounds,
  ) -> str | None:
    """Exports a model that returns each layer's outputs, and compares them."""
    if keras_internals.is_subclassed(old):
      return None
    graph: Any = getattr(old, "_functional", old)
    nodes = [
      node
      for depth in sorted(graph._nodes_by_depth, reverse=True)
      for node in graph._nodes_by_depth[depth]
      if not node.is_input
    ]
    owners = [node for node in nodes for _ in node.outputs]
    tensors = [x for node in nodes for x in node.outputs]
    probe = keras.Model(keras_internals.graph_inputs(old), tensors)
    try:
      trial = self.trial(probe, rewrite(probe), signature, rounds)
    except CannotExport:
      return None
    node = next(
      (n for n, d in zip(owners, trial.differences) if d.is_too_large), None
    )
    if node is None:
      return None
    layer = node.operation
    if isinstance(layer, keras.Model) and not keras_internals.is_subclassed(
      layer
    ):
      feeder = keras.Model(probe.input, node.input_tensors)
      inner_rounds = [
        outputs_of(feeder, signature, inputs) for inputs in rounds
      ]
      inner_signature = tf.nest.map_structure(
        lambda x: tf.TensorSpec(x.shape, x.dtype, x.name),
        keras_internals.graph_inputs(layer),
      )
      if inner := self.first_layer_that_differs(
        layer, rewrite, inner_signature, inner_rounds
      ):
        return f"{layer.name}/{inner}"
    return f"{layer.name} ({type(layer).__name__})"


@patching.wraps(
  "keras.layers.TimeDistributed.call", when=KERAS_3, temporary=True
)
def fold_steps_into_the_batch(
  call: patching.Function,
  layer: Layer,
  inputs: tf.Tensor,
  training: bool | None = None,
  mask: tf.Tensor | None = None,
) -> tf.Tensor:
  """Keras 3's map over any number of steps comes out wrong in ONNX."""
  if inputs.shape[1] is not None:
    return call(layer, inputs, training, mask)

  def as_one_step(x: tf.Tensor) -> tf.Tensor:
    return tf.reshape(x, (-1, 1, *keras.ops.shape(x)[2:]))

  mask = None if mask is None else as_one_step(mask)
  outputs = call(layer, as_one_step(inputs), training, mask)
  shape = (*keras.ops.shape(inputs)[:2], *keras.ops.shape(outputs)[2:])
  return tf.reshape(outputs, shape)


def owners_of(model: Model) -> set[str]:
  """Returns the top-level modules whose code a model needs in order to load."""
  optimizer = getattr(model, "optimizer", None)
  parts = [
    *model._flatten_layers(),
    getattr(optimizer, "inner_optimizer", optimizer),
  ]
  owners = {
    type(part).__module__.partition(".")[0]
    for part in parts
    if part is not None
  }
  if any(isinstance(part, keras.layers.Lambda) for part in parts):
    owners.add("a lambda")
  return owners


def outputs_of(
  model: Model, signature: Nest, inputs: Sequence[np.ndarray]
) -> list[np.ndarray]:
  """Returns a model's flat outputs in inference."""
  tensors = tf.nest.pack_sequence_as(signature, list(map(tf.constant, inputs)))
  return [
    np.asarray(y) for y in tf.nest.flatten(model(tensors, training=False))
  ]


def _reset_states(model: Model) -> None:
  for layer in model._flatten_layers():
    if getattr(layer, "stateful", False):
      layer.reset_state()


def _tolerance(model: Model) -> float:
  dtypes = [
    layer.compute_dtype
    for layer in model._flatten_layers()
    if not isinstance(layer, keras.Model)
  ]
  return max(
    (TOLERANCES[dtype] for dtype in dtypes if dtype in TOLERANCES),
    default=TOLERANCES["float32"],
  )


def _compare(
  expected: Sequence[np.ndarray], actual: Sequence[np.ndarray], tolerance: float
) -> Difference:
  """Compares one output over all the rounds. All but floats must be equal."""
  if [x.shape for x in expected] != [x.shape for x in actual]:
    return Difference(np.inf, 0.0)
  wanted: Any = np.concatenate([x.ravel() for x in expected])
  got: Any = np.concatenate([x.ravel() for x in actual])
  if wanted.dtype.kind in "OS":
    return Difference(float(np.any(wanted.astype(bytes) != got)), 0.0)
  is_float = wanted.dtype.kind in "fV"
  wanted, got = wanted.astype(np.float64), got.astype(np.float64)
  is_finite = np.isfinite(wanted)
  if wanted.size and not is_finite.any():
    raise ValueError(
      "An output is never finite on these inputs, so nothing can be proved. "
      "Give real ones with --sample."
    )
  if not np.array_equal(wanted[~is_finite], got[~is_finite], equal_nan=True):
    return Difference(np.inf, 0.0)
  scale = np.max(np.abs(wanted[is_finite]), initial=0.0)
  difference = np.max(np.abs(wanted[is_finite] - got[is_finite]), initial=0.0)
  return Difference(
    float(difference), float(tolerance * scale) if is_float else 0.0
  )
