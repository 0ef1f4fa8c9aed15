"""Says what each stage of a partition costs."""

from __future__ import annotations

from typing import Sequence

from ipu_tensorflow_addons.keras.experimental.auto_pipeline.utils import (
  pva_utils,
)
from ipu_tensorflow_addons.planning import checks, costs, formats

profile_pipelined_model = pva_utils.left_out("profile_pipelined_model")
parse_pipelined_model_profile = pva_utils.left_out(
  "parse_pipelined_model_profile"
)


def estimate_pipelined_model_profile(
  model_profile: formats.ModelInfo,
  cluster_info: formats.IPUClusterInfo,
  partition: Sequence[int],
) -> list[formats.RangeInfo]:
  """Returns each stage's profile, with its transfers in `cycle.total`.

  If the model's profile has a `source`, each stage's is "estimated".
  """
  profile, cluster = checks.profile(model_profile), checks.cluster(cluster_info)
  cuts = checks.partition(
    partition, len(profile["layerName"]), len(cluster["connection"])
  )
  stages = costs.stages(profile, cluster, cuts)
  if "source" in profile:
    for stage in stages:
      stage["source"] = formats.ESTIMATED
  return stages
