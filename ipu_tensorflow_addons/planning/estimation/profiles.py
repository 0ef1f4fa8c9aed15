"""Makes a model's profile from its traced graph."""

from __future__ import annotations

import collections
import math
from typing import NamedTuple, Sequence

import numpy as np
import tensorflow as tf

from ipu_tensorflow_addons._typing import Model, Nest
from ipu_tensorflow_addons.compat import masks, models
from ipu_tensorflow_addons.planning import formats, ipus
from ipu_tensorflow_addons.planning.estimation import inputs as model_inputs
from ipu_tensorflow_addons.planning.estimation import (
  layer_types,
  operations,
  tracing,
)


class _Intermediates(NamedTuple):
  """For each call, the bytes that pass it by, that reach it and that leave."""

  carried: np.ndarray
  inputs: np.ndarray
  outputs: np.ndarray


def _intermediates(
  trace: tracing.Trace, estimator: operations.Estimator
) -> _Intermediates:
  """Returns the bytes of the tensors that are alive at each call."""
  count = len(trace.segments)
  producers = {tensor.ref(): -1 for tensor in trace.inputs}
  last_use: dict[operations.TensorRef, int] = {}
  for index, segment in enumerate(trace.segments):
    for tensor in segment.produced:
      producers[tensor.ref()] = index
    last_use.update((tensor.ref(), index) for tensor in segment.consumed)
    for tensor in segment.outputs:  # They leave, whether or not they are used.
      last_use[tensor.ref()] = index
  last_use.update((tensor.ref(), count) for tensor in trace.outputs)

  result = _Intermediates(*np.zeros((3, count), np.int64))
  for key, last in last_use.items():
    if key in producers:
      first, size = producers[key], estimator.size(key.deref())
      result.carried[first + 1 : last] += size
      result.inputs[first + 1 : last + 1] += size
      result.outputs[max(first, 0) : max(last, first + 1)] += size
  return result


def _variables(trace: tracing.Trace) -> list[dict[int, tf.Variable]]:
  """Returns the variables that each call owns or reads, by handle id."""
  by_handle = {id(v.handle): v for v in trace.graph.variables}
  read_by = {
    inner.op: by_handle[id(handle)]
    for handle, inner in trace.graph.captures
    if id(handle) in by_handle
  }
  result = []
  for segment in trace.segments:
    owned = map(models.variable, getattr(segment.layer, "weights", ()))
    sources = (tensor.op for op in segment.operations for tensor in op.inputs)
    read = (read_by[op] for op in sources if op in read_by)
    result.append({id(v.handle): v for v in (*owned, *read)})
  return result


def _names(segments: Sequence[tracing.Segment]) -> list[str]:
  """Returns names that are equal only for calls of the same layer."""
  names: dict[int, str] = {}
  uses: collections.Counter[str] = collections.Counter()
  for segment in segments:
    if id(segment.layer) not in names:
      uses[segment.path] += 1
      suffix = f" ({uses[segment.path]})" if uses[segment.path] > 1 else ""
      names[id(segment.layer)] = segment.path + suffix
  return [names[id(segment.layer)] for segment in segments]


def _notes(names: Sequence[str], costs: Sequence[operations.Cost]) -> list[str]:
  """Returns a sentence for each kind of guess, naming the layers affected."""
  notes = []
  for guess in sorted(set().union(*(cost.guesses for cost in costs))):
    first, *others = (n for n, c in zip(names, costs) if guess in c.guesses)
    more = f" and {len(others)} more" if others else ""
    notes.append(f"In {first}{more}, {guess}.")
  return notes


def _masked_layers(
  model: Model, specs: Nest, segments: Sequence[tracing.Segment]
) -> list[list[int]]:
  """Returns the pairs of calls between which a needed Keras mask passes."""
  if all(
    masks.mask_of(y) is None for segment in segments for y in segment.outputs
  ):
    return []
  last = len(segments) - 1  # The loss is in its stage.
  pairs = {
    (source, last if target is None else target)
    for source, target in masks.links(model, specs, [s.layer for s in segments])
  }
  return sorted([source, target] for source, target in pairs if source < target)


def estimate(
  model: Model,
  batch_size: int | None,
  ipu: str = ipus.DEFAULT,
  input_shapes: model_inputs.Shapes | None = None,
) -> formats.ModelInfo:
  """Returns the profile of a model's inference, without running it.

  Args:
    model: A Keras model.
    batch_size: The first size of the inputs, unless the model fixes it.
    ipu: One of `ipus.IPUS`.
    input_shapes: The sizes that the model leaves open.
  """
  assumed = model_inputs.notes(model, input_shapes)
  specs = model_inputs.specs(model, batch_size, input_shapes)
  trace = tracing.trace(model, specs)
  batches = [x.shape[0] for x in trace.inputs if x.shape.rank]
  if batch_size is None or batch_size not in batches:
    batch_size = batches[0] if batches else 1
  estimator = operations.Estimator(ipus.IPUS[ipu])
  costs = [
    estimator.cost(segment.operations, segment.outputs)
    for segment in trace.segments
  ]
  carried, inputs, outputs = (
    sizes.tolist() for sizes in _intermediates(trace, estimator)
  )
  names = _names(trace.segments)

  users: dict[int, list[int]] = collections.defaultdict(list)
  layers: list[formats.LayerInfo] = []
  parameters = []
  for index, variables in enumerate(_variables(trace)):
    # A variable's users share a stage, so its first one can pay for it.
    new = [v for key, v in variables.items() if key not in users]
    for key in variables:
      users[key].append(index)
    parameters.append(sum(math.prod(v.shape) for v in new))
    stored = {
      "parameter": sum(math.prod(v.shape) * v.dtype.size for v in new),
      "constant": sum(
        estimator.size(op.outputs[0])
        for op in trace.segments[index].operations
        if op.type in ("Const", "Placeholder")
      ),
    }
    layers.append(
      {
        "cycle": {"forward": math.ceil(costs[index].cycles), "backward": 0},
        "memory": {
          "shared": {},
          "exclusive": stored,
          "inputs": inputs[index],
          "outputs": outputs[index],
          "curActivation": 0,
          "maxTemporary": inputs[index] - carried[index] + costs[index].peak,
          "curCarryOver": carried[index],
        },
      }
    )
  # Calls of one layer have one name, which ties them already.
  ties = {
    tuple(indices)
    for indices in users.values()
    if len({names[index] for index in indices}) > 1
  }
  return {
    "version": formats.VERSION,
    "source": formats.ESTIMATED,
    "ipu": ipu,
    "batchSize": batch_size,
    "notes": assumed + _notes(names, costs),
    "layerName": names,
    "layerType": [
      layer_types.describe(segment.layer, segment.arguments, batch_size)
      for segment in trace.segments
    ],
    "layerInfo": layers,
    "layerFlops": [cost.flops for cost in costs],
    "layerParameters": parameters,
    "tiedLayers": sorted(map(list, ties)),
    "maskedLayers": _masked_layers(model, specs, trace.segments),
  }
