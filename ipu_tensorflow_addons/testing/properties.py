"""Settings for property tests."""

import hypothesis

# A decorator that makes a test quick, and the same on every run.
quick = hypothesis.settings(
  max_examples=25,
  derandomize=True,
  database=None,
  deadline=None,
  suppress_health_check=list(hypothesis.HealthCheck),
)
