"""`popdist.tensorflow`: configures the IPUs of one instance."""

from __future__ import annotations

from ipu_tensorflow_addons.ipu_model.ipu.config import IPUConfig
from ipu_tensorflow_addons.sdk import instances


def set_ipu_config(
  config: IPUConfig,
  ipus_per_replica: int | None = None,
  configure_device: bool = True,
) -> IPUConfig:
  """Tells a configuration which instance it is for, and returns it.

  With `configure_device`, it also selects that instance's IPUs.
  """
  instance = instances.current()
  if not instances.is_launched():
    instance = instance._replace(ipus_per_replica=ipus_per_replica or 1)
  if ipus_per_replica not in (None, instance.ipus_per_replica):
    raise RuntimeError(
      f"The program's replicas have {ipus_per_replica} IPUs, but it was "
      f"started with {instance.ipus_per_replica}. Pass --ipus-per-replica "
      f"{ipus_per_replica}."
    )
  distribution = config.experimental.multi_replica_distribution
  distribution.process_count, distribution.process_index = (
    instance.size,
    instance.rank,
  )
  if configure_device:
    config.select_ipus = []
    config.auto_select_ipus = instance.replicas * instance.ipus_per_replica
  return config
