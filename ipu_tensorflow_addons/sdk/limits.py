"""What releases of TensorFlow need, and leave out of their own metadata."""

from __future__ import annotations

from packaging.version import Version

# The first TensorFlow that is free of each limit, or that declares it.
_LIMITS = {
  "numpy<1.24": (2, 7),  # It removed np.object.
  "numpy<2": (2, 18),  # It changed the binary interface.
  "protobuf<3.21": (2, 12),  # It refuses code from an older protoc.
}


def undeclared(tensorflow: str) -> list[str]:
  """Returns the requirements without which this TensorFlow does not work."""
  release = Version(tensorflow).release[:2]
  limits = [limit for limit, free in _LIMITS.items() if release < free]
  if release < (2, 16):
    limits.append("keras=={}.{}.*".format(*release))
  elif "numpy<2" in limits:
    limits.append("keras<3.16")  # It saves no weights without NumPy 2.
  return limits
