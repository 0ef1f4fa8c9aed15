"""The operations that have fixtures. It imports no NumPy or TensorFlow."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Callable, Mapping, NamedTuple, Sequence

if TYPE_CHECKING:
  import numpy as np

TENSORDOT = "tensordot"

# Draws an array from a RandomState, whose draws no release of NumPy may change.
Draw = Callable[["np.random.RandomState"], "np.ndarray"]
# A case's arrays by name. Each is a `Draw`, or nested lists of integers.
Inputs = Mapping[str, Any]
# An operation's other arguments by name, as a manifest holds them.
Arguments = Mapping[str, Any]


class Case(NamedTuple):
  """What one folder of a set is computed from."""

  inputs: Inputs
  arguments: Arguments = {}  # noqa: RUF012


class Operation(NamedTuple):
  """The names of an operation's arrays, and its folders.

  Attributes:
    inputs: As the function in `kernels` names them.
    outputs: In the order that it returns them.
    differentiated: The inputs for which the first output has a gradient.
    cases: By the name of the folder.
  """

  inputs: Sequence[str]
  outputs: Sequence[str]
  differentiated: Sequence[str]
  cases: Mapping[str, Case]


def _operation(
  *, outputs: str, differentiated: str = "", **cases: Case
) -> Operation:
  """Makes an entry, from names that are separated by spaces and its cases."""
  inputs = list(next(iter(cases.values())).inputs)
  return Operation(inputs, outputs.split(), differentiated.split(), cases)


def _normal(*shape: int) -> Draw:
  return lambda state: state.standard_normal(shape).astype("float32")


def _uniform(*shape: int) -> Draw:
  return lambda state: state.uniform(0, 1, shape).astype("float32")


def _codes(*shape: int) -> Draw:
  """Draws 8-bit floats other than code 128, which is NaN."""
  return lambda state: (state.randint(129, 384, shape) % 256).astype("uint8")


def _recurrent(gates: int, lengths: list[int], **more: Draw) -> Inputs:
  """Returns inputs for 3 sequences of 5 steps, from 4 features to 2 units."""
  return {
    "x": _normal(5, 3, 4),
    "kernel": _normal(4, gates * 2),
    "recurrent_kernel": _normal(2, gates * 2),
    "bias": _normal(gates * 2),
    "h0": _normal(3, 2),
    "lengths": lengths,
    **more,
  }


def _norm(shape: Sequence[int], *weight_shape: int) -> Inputs:
  weight = _normal(*weight_shape)
  return {"x": _normal(*shape), "gamma": weight, "beta": weight}


def _attention(query_lengths: list[int], key_lengths: list[int]) -> Case:
  inputs = {
    "q": _normal(2, 3, 6),
    "k": _normal(2, 4, 6),
    "v": _normal(2, 4, 6),
    "query_lengths": query_lengths,
    "key_lengths": key_lengths,
  }
  return Case(inputs, {"heads": 2})


# The lengths of the sequences in a batch.
_FULL, _RAGGED = [5, 5, 5], [5, 0, 3]
_CELL_INPUTS = "x kernel recurrent_kernel bias h0"
_LOGITS: Inputs = {"logits": _normal(5, 3, 4), "lengths": [5, 2, 4]}
_LABELS = {"labels": [[1, 1, 2], [2, 0, 0], [2, 1, 0]], "sizes": [3, 1, 2]}
_PRODUCT = {"a": _normal(2, 4, 6), "b": _normal(6, 8)}
_STEPS = {"weight": _normal(3, 4), "gradients": _normal(5, 3, 4)}
_MOMENTS = {
  "learning_rate": 0.1,
  "beta_1": 0.9,
  "beta_2": 0.99,
  "epsilon": 1e-3,
}
# The two formats of 8-bit floats, each with a scale.
_F143, _F152 = {"metadata": 0xBE}, {"metadata": 0x03}

OPERATIONS = {
  # Its draws are TensorFlow's, so `kernels` makes its folders.
  TENSORDOT: Operation(["a", "b"], ["c"], ["a", "b"], {}),
  "adam": _operation(
    outputs="y",
    plain=Case(_STEPS, _MOMENTS),
    amsgrad=Case(_STEPS, {**_MOMENTS, "amsgrad": True}),
  ),
  "attention": _operation(
    outputs="y",
    differentiated="q k v",
    full=_attention([3, 3], [4, 4]),
    padded=_attention([2, 3], [4, 1]),
  ),
  "augru": _operation(
    outputs="y h",
    differentiated=f"{_CELL_INPUTS} scores",
    full=Case(_recurrent(3, _FULL, scores=_uniform(5, 3))),
    ragged=Case(_recurrent(3, _RAGGED, scores=_uniform(5, 3))),
  ),
  "convert_from_f8": _operation(
    outputs="y",
    f143=Case({"codes": _codes(8, 32)}, _F143),
    f152=Case({"codes": _codes(8, 32)}, _F152),
  ),
  "convert_to_f8": _operation(
    outputs="y",
    f143=Case({"x": _normal(8, 32)}, _F143),
    f152=Case({"x": _normal(8, 32)}, _F152),
  ),
  "ctc_beam_search": _operation(
    outputs="y sizes labels",
    # The beam is wide enough to hold every labelling.
    best=Case(_LOGITS, {"blank_index": 0, "beam_width": 150, "top_paths": 1}),
    three=Case(_LOGITS, {"blank_index": 3, "beam_width": 150, "top_paths": 3}),
  ),
  "ctc_loss": _operation(
    outputs="y",
    differentiated="logits",
    blank_first=Case({**_LOGITS, **_LABELS}, {"blank_index": 0}),
    blank_last=Case({**_LOGITS, **_LABELS}, {"blank_index": 3}),
  ),
  "embedding_lookup": _operation(
    outputs="y",
    differentiated="table",
    vector=Case({"table": _normal(6, 3), "ids": [4, 0, 2]}),
    repeats=Case({"table": _normal(6, 3), "ids": [[5, 1, 5], [0, 5, 1]]}),
  ),
  "f8_matmul": _operation(
    outputs="y",
    matrix=Case({"a": _codes(4, 8), "b": _codes(8, 3)}, _F143),
    batch=Case({"a": _codes(2, 4, 8), "b": _codes(8, 3)}, _F143),
  ),
  "group_norm": _operation(
    outputs="y",
    differentiated="x gamma beta",
    strided=Case(_norm([2, 5, 6], 6), {"groups": 3, "strided": True}),
    contiguous=Case(_norm([2, 5, 6], 6), {"groups": 3, "strided": False}),
    instance=Case(_norm([2, 3, 4, 6], 6), {"groups": 6, "strided": True}),
  ),
  "gru": _operation(
    outputs="y h",
    differentiated=_CELL_INPUTS,
    full=Case(_recurrent(3, _FULL)),
    ragged=Case(_recurrent(3, _RAGGED)),
    reset_after=Case(_recurrent(3, _RAGGED, bias=_normal(2, 6))),
  ),
  "lamb": _operation(
    outputs="y",
    plain=Case(_STEPS, _MOMENTS),
    decayed=Case(_STEPS, {**_MOMENTS, "weight_decay_rate": 0.1}),
  ),
  "layer_norm": _operation(
    outputs="y",
    differentiated="x gamma beta",
    last=Case(_norm([2, 5, 6], 6), {"axes": [2]}),
    apart=Case(_norm([2, 3, 4, 5], 3, 5), {"axes": [1, 3]}),
  ),
  "lstm": _operation(
    outputs="y h c",
    differentiated=f"{_CELL_INPUTS} c0",
    full=Case(_recurrent(4, _FULL, c0=_normal(3, 2))),
    ragged=Case(_recurrent(4, _RAGGED, c0=_normal(3, 2))),
  ),
  "serialized_matmul": _operation(
    outputs="y",
    differentiated="a b",
    **{
      name: Case(_PRODUCT, {"factor": 2, "dimension": name})
      for name in ("input_columns", "input_rows_kernel_columns", "kernel_rows")
    },
  ),
  "sgd": _operation(
    outputs="y",
    momentum=Case(_STEPS, {"learning_rate": 0.1, "momentum": 0.9}),
    nesterov=Case(
      _STEPS, {"learning_rate": 0.1, "momentum": 0.9, "nesterov": True}
    ),
  ),
}


def upstream_gradient_file(op: str) -> str | None:
  """Returns the name of the array that is backpropagated from the first output.

  Tensordot has none, since its gradients are those of the output's sum.
  """
  return "dldy" if op != TENSORDOT and OPERATIONS[op].differentiated else None


def input_files(op: str) -> list[str]:
  """Returns the names of the arrays that a folder's results come from."""
  names = list(OPERATIONS[op].inputs)
  if upstream := upstream_gradient_file(op):
    names.append(upstream)
  return names


def gradient_files(op: str) -> list[str]:
  """Returns the names of the gradients, such as `dldx` for the input `x`."""
  loss = "c" if op == TENSORDOT else "l"
  return [f"d{loss}d{name}" for name in OPERATIONS[op].differentiated]
