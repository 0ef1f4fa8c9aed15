"""Prints a model's pipeline stages, in the layout that IPU Keras uses."""

from __future__ import annotations

from typing import Callable, Sequence

from tensorflow import keras

from ipu_tensorflow_addons._typing import Model
from ipu_tensorflow_addons.ipu_model.keras import call_graph, pipelines


def print_pipeline_stage_assignment_summary(
  model: Model,
  line_length: int | None = None,
  print_fn: Callable[[str], object] | None = None,
) -> None:
  """Prints a table with a row for each call of a layer, and its stage."""
  write = print_fn or print
  is_sequential = isinstance(model, keras.Sequential)
  width = line_length or (60 if is_sequential else 89)
  shares = [0.5, 1] if is_sequential else [0.4, 0.8, 1]

  def write_row(*fields: object) -> None:
    line = ""
    for field, share in zip(fields, shares):
      end = int(width * share)
      line = f"{line[:-1]} {field}" if line else str(field)
      line = line[:end].ljust(end)
    write(line)

  def write_calls(
    owner: Model, calls: Sequence[call_graph.Call], indent: str
  ) -> None:
    for call in calls:
      title = f"{indent}{call.layer.name} ({type(call.layer).__name__})"
      stage = call.stage if call.nested_calls is None else ""
      if is_sequential:
        write_row(title, stage)
      else:
        inputs = call_graph.inbound_layers(owner, call)
        first, *others = [layer.name for layer in inputs] or [""]
        write_row(f"{title} ({call.node_index})", first, stage)
        for name in others:
          write_row(" ", name, "")
      is_last = call is calls[-1] and not indent and not call.nested_calls
      write(("=" if is_last else "_") * width)
      write_calls(call.layer, call.nested_calls or [], indent + "  ")

  calls = pipelines.staged_calls(model)
  write(f'Model: "{model.name}"')
  write("_" * width)
  if is_sequential:
    write_row("Layer (type)", "Pipeline Stage")
  else:
    write_row("Layer (type) (node index)", "Input Layers", "Pipeline Stage")
  write("=" * width)
  write_calls(model, calls, "")
