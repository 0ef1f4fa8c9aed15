"""Loads a model, rewrites it, and has its export proved."""

from __future__ import annotations

import functools
import importlib.util
import sys
import warnings
from pathlib import Path
from typing import Any, Sequence

import numpy as np
import tensorflow as tf

from ipu_tensorflow_addons._typing import Model, Nest
from ipu_tensorflow_addons.cli import errors, user_models
from ipu_tensorflow_addons.compat import KERAS_3
from ipu_tensorflow_addons.compat.keras2 import (
  adaptation,
  changes,
  dropped_masks,
)

if not KERAS_3:
  raise ImportError(
    "Converting needs Keras 3. Install this package beside the current "
    "TensorFlow, in an environment of its own."
  )

from ipu_tensorflow_addons.cli.convert import fates, proof, samples
from ipu_tensorflow_addons.migration import loading, model_files, safe_configs
from ipu_tensorflow_addons.migration.keras2 import values
from ipu_tensorflow_addons.migration.stock import (
  calls,
  graphs,
  optimizers,
  rewriting,
)

_NEEDS_CODE = (model_files.NoConfig, safe_configs.Unsafe, values.NeedsCode)
_KERAS_3_REBUILDS = (
  "From a .keras file, your own classes make their layers anew, and those "
  "compute as Keras 3's do. Try another format."
)


def convert(request: dict[str, Any]) -> tuple[str, dict[str, Any]]:
  """Returns the path of a proved export in the scratch directory, and a report.

  Args:
    request: The command's arguments.

  Raises:
    ValueError: For any failure. The message is one line.
  """
  try:
    return _convert(request)
  except Exception as error:
    cause = errors.root_of(error)
    if (
      isinstance(cause, ValueError)
      and "\n" not in str(cause)
      and cause is error
    ):
      raise ValueError(str(error)) from None
    raise ValueError(
      f"It cannot be converted: {errors.first_sentence(cause)}."
    ) from None


def _convert(request: dict[str, Any]) -> tuple[str, dict[str, Any]]:
  if request["format"] == "onnx" and not all(
    map(importlib.util.find_spec, ("tf2onnx", "onnxruntime"))
  ):
    raise ValueError(
      f"ONNX needs two more packages. Run `{sys.executable} -m pip install "
      "tf2onnx onnxruntime`."
    )
  arrays = samples.read(Path(request["sample"])) if request["sample"] else None
  with warnings.catch_warnings(record=True) as caught:
    loaded = _load(request, arrays)
  notes = [text for x in caught if (text := _note_from(str(x.message)))]
  old = new = loaded.model
  signature = samples.signature(old, arrays)
  rounds = _rounds(old, signature, arrays)
  try:
    proof.outputs_of(old, signature, rounds[0])
  except Exception as error:
    if doubt := dropped_masks.doubt_in(error):
      raise ValueError(doubt.advising("pass --hand-on-masks")) from None
    advice = "Check the sample." if arrays else "Give real ones with --sample."
    raise ValueError(
      f"It fails on {_inputs_name(request)}: {errors.first_sentence(error)}. "
      f"{advice}"
    ) from None

  rewriter = rewriting.Rewriter(request["keep"]) if request["stock"] else None
  optimizer = fates.of_optimizer(loaded, request["format"])
  if rewriter:
    try:
      new = rewriter.rewrite(old)
    except calls.NoStockEqual as error:
      raise ValueError(str(error).replace("in `keep`", "with --keep")) from None
    if request["format"] == "keras" and getattr(old, "optimizer", None):
      optimizer = optimizers.carry_over(old, new, rewriter)

  prover = proof.Prover(
    request["format"], request["scratch"], request["source"]
  )
  try:
    try:
      trial = prover.trial(old, new, signature, rounds)
    except proof.CannotExport:
      if request["format"] != "tflite":
        raise
      # TFLite has loops of its own only for fixed sizes.
      signature, rounds = _with_fixed_sizes(signature, rounds[0], arrays)
      trial = prover.trial(old, new, signature, rounds)
      shapes = ", ".join(str(x.shape) for x in rounds[0])
      notes.append(
        f"For TFLite, the inputs are fixed at {shapes}. --sample can choose "
        "other sizes."
      )
  except proof.CannotExport as error:
    raise ValueError(f"{error} {_what_to_try(request)}") from None

  outputs = dict(
    zip(fates.output_names(old, len(trial.differences)), trial.differences)
  )
  if any(x.is_too_large for x in outputs.values()):
    rewrite = functools.partial(_rewrite_part, request)
    layer = prover.first_layer_that_differs(old, rewrite, signature, rounds)
    advice = _KERAS_3_REBUILDS if _loses_keras_2_layers(request, old) else ""
    raise ValueError(f"{_not_the_same(outputs, layer)} {advice}".rstrip())
  return trial.path, {
    "format": request["format"],
    "layers": fates.of_layers(loaded, rewriter, request["format"]),
    "optimizer": optimizer,
    "notes": notes + fates.needs(new, request["format"]),
    "runtime": trial.runtime,
    "inputs": _inputs_name(request),
    "outputs": [{"name": name, **x._asdict()} for name, x in outputs.items()],
  }


def _note_from(warning: str) -> str | None:
  """Returns what the report should repeat of a warning from loading."""
  is_about_keras_2 = warning.startswith(adaptation.TRAINED_BY_KERAS_2)
  return warning if is_about_keras_2 or "add_loss" in warning else None


def _loses_keras_2_layers(request: dict[str, Any], model: Model) -> bool:
  """Returns whether the user's classes would have to make Keras 2's layers."""
  return (
    request["format"] == "keras"
    and any(changes.marks_in(model))
    and bool(proof.owners_of(model) - {"keras", "ipu_tensorflow_addons"})
  )


def _what_to_try(request: dict[str, Any]) -> str:
  """Returns the advice for a model that cannot be exported."""
  if request["source"] and request["format"] == "keras":
    return (
      "In a .keras file, each of your classes needs **kwargs and get_config, "
      "and a Lambda must become such a class. Other formats need neither."
    )
  if request["stock"]:
    return "Try another format."
  return "Try --stock, or another format."


def _load(
  request: dict[str, Any], arrays: dict[str, np.ndarray] | None
) -> loading.Loaded:
  path = Path(request["old"])
  if not request["source"]:
    try:
      return loading.read_model(path, compile=True)
    except _NEEDS_CODE as error:
      reason = errors.first_sentence(error)
      raise ValueError(
        f"{reason[0].upper()}{reason[1:]}. Build the model with --model "
        "FILE.py:FUNCTION."
      ) from None
  model = user_models.build(*request["source"])
  if not all(part.built for part in model._flatten_layers()):
    signature = samples.signature(model, arrays)
    proof.outputs_of(model, signature, _rounds(model, signature, arrays)[0])
  try:
    return loading.read_weights(model, path, request["hand_on_masks"])
  except ValueError as error:
    message = str(error).replace("`hand_on_masks=True`", "--hand-on-masks")
    raise ValueError(message) from None


def _rounds(
  model: Model, signature: Nest, arrays: dict[str, np.ndarray] | None
) -> proof.Rounds:
  specs = tf.nest.flatten(signature)
  return (
    [samples.given(arrays, specs)]
    if arrays
    else list(samples.made_up(model, specs))
  )


def _with_fixed_sizes(
  signature: Nest,
  inputs: Sequence[np.ndarray],
  arrays: dict[str, np.ndarray] | None,
) -> tuple[Nest, proof.Rounds]:
  """Returns a signature with the sample's sizes, or else for one row."""
  specs = tf.nest.flatten(signature)
  rounds = [inputs]
  if not arrays and all(spec.shape[0] is None for spec in specs):
    rounds = [
      [x[row : row + 1] for x in inputs] for row in range(len(inputs[0]))
    ]
  fixed = [
    tf.TensorSpec(x.shape, spec.dtype, spec.name)
    for x, spec in zip(rounds[0], specs)
  ]
  return tf.nest.pack_sequence_as(signature, fixed), rounds


def _inputs_name(request: dict[str, Any]) -> str:
  return Path(request["sample"]).name if request["sample"] else "random inputs"


def _rewrite_part(request: dict[str, Any], model: Model) -> Model:
  """Does to a part of the model what was done to the whole."""
  if not request["stock"]:
    return model
  return rewriting.to_stock(
    model, graphs.names_in(model).intersection(request["keep"])
  )


def _not_the_same(
  outputs: dict[str, proof.Difference], layer: str | None
) -> str:
  sentences = [
    f"The output {name} differs by {x.difference:.2g}, where {x.tolerance:.2g} "
    "is allowed."
    for name, x in outputs.items()
    if x.is_too_large
  ]
  if layer:
    sentences.append(f"The first layer that differs is {layer}.")
  return " ".join([*sentences, "Nothing was written."])
