"""Reads what `configure` has recorded about the environment."""

def configured(ctx, name):
    """Returns what `configure` or a sweep has set with --define, or ""."""
    return ctx.var.get("ipu_addons_" + name, "")

def _has_sdk_impl(ctx):
    has_sdk = bool(configured(ctx, "enable_poplar"))
    return [config_common.FeatureFlagInfo(value = str(has_sdk))]

has_sdk_flag = rule(
    _has_sdk_impl,
    doc = "Tells `select` whether the configured TensorFlow is a Poplar SDK's.",
)
