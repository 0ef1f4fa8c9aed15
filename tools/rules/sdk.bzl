"""Tells `select` whether the configured TensorFlow is a Poplar SDK's."""

def _has_sdk_impl(ctx):
    has_sdk = bool(ctx.var.get("ipu_addons_enable_poplar"))
    return [config_common.FeatureFlagInfo(value = str(has_sdk))]

has_sdk_flag = rule(_has_sdk_impl)
