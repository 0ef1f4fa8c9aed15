"""The readers of Poplar's `pva` reports. Each raises NotImplementedError."""

from __future__ import annotations

from typing import Any, Callable, NoReturn


def left_out(name: str) -> Callable[..., NoReturn]:
  """Returns a function that says why it does not work, and what does."""

  def refuse(*_args: Any, **_kwargs: Any) -> NoReturn:
    raise NotImplementedError(
      f"{name} reads Poplar's pva reports, which this package does not. Use "
      "create_model_profile and estimate_pipelined_model_profile for estimates."
    )

  refuse.__name__ = refuse.__qualname__ = name
  return refuse


check_report = left_out("check_report")
get_control_code = left_out("get_control_code")
get_exec_step_cycle = left_out("get_exec_step_cycle")
get_internal_exchange_code = left_out("get_internal_exchange_code")
get_layer_cycle = left_out("get_layer_cycle")
get_max_live_memory = left_out("get_max_live_memory")
get_parameter_from_always_live = left_out("get_parameter_from_always_live")
get_parameter_from_not_always_alive = left_out(
  "get_parameter_from_not_always_alive"
)
get_pipeline_stage_cycles = left_out("get_pipeline_stage_cycles")
get_program_step_cycle = left_out("get_program_step_cycle")
get_single_ipu_cycles = left_out("get_single_ipu_cycles")
get_total_memory = left_out("get_total_memory")
get_vertex_code = left_out("get_vertex_code")
get_vertex_instance_state = left_out("get_vertex_instance_state")
