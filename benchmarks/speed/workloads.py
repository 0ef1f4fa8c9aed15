"""Defines what is measured: sizes, data and the least work that they imply.

It uses NumPy alone, so that every contender's environment can import it. Each
workload's `arrays` are the same for every contender. Their weights are in
Keras's order and layout, and `dy` is the gradient that comes from above.
"""

from __future__ import annotations

import dataclasses
import math
from typing import Any, ClassVar, Dict

import numpy as np

Arrays = Dict[str, Any]

EPSILON = 1e-3  # Of the normalizations.
LEARNING_RATE = 1e-3
STEP_RATE = 0.05  # For a step alone, whose effect must show in the weights.
_FLOAT_BYTES = 4


class _RandomArrays:
  """Draws the same float32 arrays in every process."""

  def __init__(self) -> None:
    self.generator = np.random.default_rng(0)

  def normal(self, *shape: int) -> np.ndarray:
    return self.generator.standard_normal(shape, np.float32)

  def kernel(self, *shape: int) -> np.ndarray:
    return self.normal(*shape) / math.sqrt(math.prod(shape[:-1]))


@dataclasses.dataclass(frozen=True)
class Workload:
  """A computation of some size.

  `SCALED_FIELD` names the size that `scaled` changes.
  """

  SCALED_FIELD: ClassVar[str] = "batch"

  def scaled(self, scale: float) -> Workload:
    """Returns the same workload with `scale` times the work."""
    size = round(getattr(self, self.SCALED_FIELD) * scale)
    return dataclasses.replace(self, **{self.SCALED_FIELD: size})

  def arrays(self) -> Arrays:
    """Returns the inputs and weights, by name."""
    raise NotImplementedError

  def flops(self, training: bool) -> float:
    """Returns the arithmetic of the matrix products that it cannot avoid."""
    return 0

  def traffic(self, training: bool) -> float:
    """Returns the bytes that it cannot avoid reading and writing."""
    return 0


@dataclasses.dataclass(frozen=True)
class Recurrent(Workload):
  """An LSTM or a GRU, with as many features as units."""

  SCALED_FIELD = "steps"

  cell: str
  batch: int
  steps: int
  units: int

  @property
  def width(self) -> int:
    return self.units * {"LSTM": 4, "GRU": 3}[self.cell]

  def arrays(self) -> Arrays:
    draw, shape = _RandomArrays(), (self.batch, self.steps, self.units)
    kernels = [draw.kernel(self.units, self.width) for _ in range(2)]
    bias_shape = [self.width] if self.cell == "LSTM" else [2, self.width]
    weights = [*kernels, draw.normal(*bias_shape) / 10]
    return {
      "x": draw.normal(*shape),
      "dy": draw.normal(*shape),
      "weights": weights,
    }

  def flops(self, training: bool) -> float:
    product = 2 * self.batch * self.steps * self.units * self.width
    return product * (6 if training else 2)


@dataclasses.dataclass(frozen=True)
class Normalization(Workload):
  """A layer norm, unless it has `groups`."""

  batch: int
  sample: tuple[int, ...]
  groups: int | None = None

  def arrays(self) -> Arrays:
    draw, shape = _RandomArrays(), (self.batch, *self.sample)
    weights = [1 + draw.normal(shape[-1]) / 10, draw.normal(shape[-1]) / 10]
    return {
      "x": draw.normal(*shape),
      "dy": draw.normal(*shape),
      "weights": weights,
    }

  def traffic(self, training: bool) -> float:
    # x to y, and then x and dy to dx.
    return (
      _FLOAT_BYTES
      * self.batch
      * math.prod(self.sample)
      * (5 if training else 2)
    )


@dataclasses.dataclass(frozen=True)
class Ctc(Workload):
  """The CTC loss of `labels` labels in each of `batch` sequences."""

  batch: int
  steps: int
  classes: int
  labels: int

  def arrays(self) -> Arrays:
    draw = _RandomArrays()
    return {
      "x": draw.normal(self.steps, self.batch, self.classes),
      "labels": draw.generator.integers(
        1, self.classes, (self.batch, self.labels), np.int32
      ),
      "label_lengths": np.full(self.batch, self.labels, np.int32),
      "lengths": np.full(self.batch, self.steps, np.int32),
    }

  def traffic(self, training: bool) -> float:
    # The logits, and for a gradient one recursion's history, out and back.
    per_step = self.classes
    if training:
      per_step += self.classes + 2 * (2 * self.labels + 1)
    return _FLOAT_BYTES * self.steps * self.batch * per_step


@dataclasses.dataclass(frozen=True)
class Update(Workload):
  """An optimizer's step, over 16 square matrices, 4 wide ones and 40 biases."""

  SCALED_FIELD = "rows"

  rule: str
  rows: int

  @property
  def shapes(self) -> list[tuple[int, ...]]:
    rows = self.rows
    counts = {(rows, 768): 16, (rows, 3072): 4, (rows,): 40}
    return [shape for shape, count in counts.items() for _ in range(count)]

  def arrays(self) -> Arrays:
    draw = _RandomArrays()
    weights = [draw.normal(*shape) / 50 for shape in self.shapes]
    # Libraries add epsilon in different places, which shows only near zero.
    gradients = [draw.normal(*shape) for shape in self.shapes]
    return {
      "weights": weights,
      "gradients": [g + np.copysign(np.float32(0.1), g) for g in gradients],
    }

  def traffic(self, training: bool) -> float:
    # It reads the gradient, and reads and writes the weight and two moments.
    return _FLOAT_BYTES * 7 * sum(map(math.prod, self.shapes))


@dataclasses.dataclass(frozen=True)
class Encoder(Workload):
  """A transformer's encoder block, on sequences that `fill` their batch."""

  fill: float
  batch: int = 32
  tokens: int = 128
  features: int = 256
  heads: int = 4
  hidden: int = 1024

  @property
  def lengths(self) -> np.ndarray:
    """The lengths, evenly spread about their mean. The longest is full."""
    mean = self.fill * self.tokens
    rest = (mean * self.batch - self.tokens) / (self.batch - 1)
    spread = min(rest - 8, self.tokens - rest)
    others = np.linspace(rest - spread, rest + spread, self.batch - 1)
    lengths = np.round([self.tokens, *others]).astype(np.int32)
    return np.random.default_rng(0).permutation(lengths)

  def arrays(self) -> Arrays:
    draw, size = _RandomArrays(), self.features
    shape = (self.batch, self.tokens, size)
    mask = np.arange(self.tokens) < self.lengths[:, None]

    def dense(inputs: int, outputs: int) -> list[np.ndarray]:
      return [draw.kernel(inputs, outputs), draw.normal(outputs) / 10]

    def norm() -> list[np.ndarray]:
      return [1 + draw.normal(size) / 10, draw.normal(size) / 10]

    weights = [
      *(weight for _ in "qkvo" for weight in dense(size, size)),
      *norm(),
      *dense(size, self.hidden),
      *dense(self.hidden, size),
      *norm(),
    ]
    return {
      "x": draw.normal(*shape),
      "dy": draw.normal(*shape),
      "mask": mask,
      "weights": weights,
    }

  def flops(self, training: bool) -> float:
    lengths, size = self.lengths.astype(float), self.features
    dense = lengths.sum() * size * (4 * size + 2 * self.hidden)
    attention = 2 * size * np.square(lengths).sum()
    return 2 * (dense + attention) * (3 if training else 1)


@dataclasses.dataclass(frozen=True)
class Tagger(Workload):
  """An embedding, an LSTM and a layer norm. Each batch has its own length."""

  batch: int = 32
  words: int = 2000
  units: int = 128
  classes: int = 16

  def arrays(self) -> Arrays:
    generator = _RandomArrays().generator
    lengths = generator.permutation(np.arange(40, 120, 4))
    words = [
      generator.integers(0, self.words, (self.batch, length), np.int32)
      for length in lengths
    ]
    return {"batches": [(x, x % self.classes) for x in words]}


@dataclasses.dataclass(frozen=True)
class Convnet(Workload):
  """Three convolutions, each followed by a group norm."""

  batch: int = 32
  side: int = 32
  channels: int = 32
  groups: int = 8
  classes: int = 10
  batches: int = 8

  def arrays(self) -> Arrays:
    draw = _RandomArrays()
    return {
      "batches": [
        (
          draw.normal(self.batch, self.side, self.side, 3),
          draw.generator.integers(0, self.classes, self.batch, np.int32),
        )
        for _ in range(self.batches)
      ]
    }

  def flops(self, training: bool) -> float:
    pixels = self.batches * self.batch * self.side**2
    per_input_channel = 2 * pixels * 9 * self.channels
    # The images need no gradient, so the first convolution has two passes.
    return per_input_channel * (2 * 3 + 3 * 2 * self.channels)


@dataclasses.dataclass(frozen=True)
class VaryingShapes(Workload):
  """An LSTM and a layer norm in a new function, on `count` random shapes.

  Attributes:
    count: How many batches there are, of 1 to 64 rows and 1 to 199 steps.
    has_signature: Whether one trace serves them all, or each has its own.
    units: The number of features, and of the LSTM's units.
  """

  count: int
  has_signature: bool
  units: int = 32

  def arrays(self) -> Arrays:
    return Recurrent("LSTM", batch=64, steps=199, units=self.units).arrays()

  def shapes(self, turn: int) -> np.ndarray:
    """Returns `[count, 2]` sizes, which differ by turn to defeat caches."""
    return np.random.default_rng(turn).integers(1, [65, 200], (self.count, 2))


KERNELS = {
  "LSTM, small": Recurrent("LSTM", batch=32, steps=80, units=64),
  "LSTM, large": Recurrent("LSTM", batch=32, steps=100, units=256),
  "GRU": Recurrent("GRU", batch=32, steps=100, units=128),
  "Layer norm": Normalization(32, (128, 768)),
  "Group norm": Normalization(16, (56, 56, 64), groups=32),
  "CTC loss": Ctc(batch=32, steps=200, classes=32, labels=40),
  "Adam step": Update("Adam", rows=768),
  "LAMB step": Update("LAMB", rows=768),
}


@dataclasses.dataclass(frozen=True)
class Row:
  """A line of the report: a workload, in one of the report's tables."""

  group: str
  name: str
  workload: Workload

  @property
  def training(self) -> bool:
    return self.group != "inference"


ROWS = [
  *(
    Row(group, name, workload.scaled(scale))
    for group, scale in {"main": 1, "tenth": 0.1, "tenfold": 10}.items()
    for name, workload in KERNELS.items()
  ),
  *(
    Row("inference", name, workload)
    for name, workload in KERNELS.items()
    if not isinstance(workload, Update)
  ),
  Row("encoder", "43% fill", Encoder(0.43)),
  Row("encoder", "Full", Encoder(1)),
  Row("fit", "Tagger", Tagger()),
  Row("fit", "Convnet", Convnet()),
  Row("varying", "200, one trace", VaryingShapes(200, has_signature=True)),
  Row("varying", "20, a trace each", VaryingShapes(20, has_signature=False)),
]
NOT_IN_KERAS_2 = ("Group norm", "LAMB step", "Convnet")
GROUPS = list(dict.fromkeys(row.group for row in ROWS))
