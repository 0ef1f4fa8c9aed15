"""Reads TensorFlow and Keras wheels, whose names in an SDK are not standard."""

from __future__ import annotations

import dataclasses
import email
import glob
import hashlib
import os
import re
import zipfile
from email.message import Message
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.tags import Tag, parse_tag
from packaging.version import Version

from ipu_tensorflow_addons._support.command import UserError
from ipu_tensorflow_addons.sdk import poplar

_FILE_NAME = re.compile(r"(?P<name>[^-]+)-.+-(?P<tags>[^-]+-[^-]+-[^-]+)\.whl")
_METADATA = re.compile(r"[^/]+\.dist-info/METADATA")
_MAX_METADATA_BYTES = 10_000_000
_IPU_FOLDERS = (
  f"{poplar.TENSORFLOW_IPU_FOLDER}/",
  f"{poplar.KERAS_IPU_FOLDER}/",
)


@dataclasses.dataclass(frozen=True)
class Wheel:
  """A wheel file.

  Attributes:
    path: Where it is.
    project: The distribution's name, in lower case.
    version: The upstream version.
    tags: The Pythons and platforms that it is for, as in its name.
    pythons: Its Requires-Python.
    requirements: Its Requires-Dist.
    sdk_version: The x.y.z of the SDK that its name gives, if any.
    for_ipus: Whether it is Graphcore's build, even if it has been renamed.
    fingerprint: Text that changes when its content does.
  """

  path: Path
  project: str
  version: Version
  tags: str
  pythons: SpecifierSet
  requirements: list[Requirement]
  sdk_version: str | None
  for_ipus: bool
  fingerprint: str

  def __str__(self) -> str:
    return self.path.name

  @property
  def parsed_tags(self) -> frozenset[Tag]:
    """Each combination of Python, ABI and platform that `tags` stands for."""
    return parse_tag(self.tags)

  @property
  def standard_name(self) -> str:
    """A file name that pip and uv accept."""
    return f"{self.project}-{self.version}-{self.tags}.whl"


def locate(pattern: str) -> Path:
  """Returns the one file that a path or a pattern names."""
  pattern = os.path.expanduser(pattern)
  matches = [pattern] if os.path.exists(pattern) else sorted(glob.glob(pattern))
  if not matches:
    raise UserError(f"There is no wheel at {pattern}. Check the path.")
  if len(matches) > 1:
    raise UserError(
      f"{pattern} matches {len(matches)} files. Name one of these: "
      + ", ".join(matches)
    )
  return Path(matches[0]).absolute()


def read(path: Path) -> Wheel:
  """Describes a wheel by its name and its metadata, without unpacking it."""
  name = _FILE_NAME.fullmatch(path.name)
  if not name:
    raise UserError(
      f"{path} is not named like a wheel (NAME-VERSION-PYTHON-ABI-OS.whl). "
      "Give the .whl file, under the name that it came with."
    )
  if not path.is_file():
    raise UserError(f"{path} is not an ordinary file. Give the .whl file.")
  sdk_version = re.search(r"\+gc(\d+\.\d+\.\d+)", path.name)
  try:
    metadata, checksums = _read_archive(path)
    has_ipu_modules = any(file.startswith(_IPU_FOLDERS) for file in checksums)
    requirements = metadata.get_all("Requires-Dist", [])
    return Wheel(
      path=path,
      project=name["name"].lower(),
      version=Version(metadata.get("Version", "")),
      tags=name["tags"],
      pythons=SpecifierSet(metadata.get("Requires-Python", "")),
      requirements=[Requirement(line) for line in requirements],
      sdk_version=sdk_version[1] if sdk_version else None,
      for_ipus=bool(sdk_version) or has_ipu_modules,
      fingerprint=hashlib.sha256(repr(checksums).encode()).hexdigest(),
    )
  except (zipfile.BadZipFile, ValueError) as error:
    raise UserError(
      f"{path} is damaged or is not a wheel ({error}). Copy it again."
    ) from None


def _read_archive(path: Path) -> tuple[Message, dict[str, int]]:
  """Returns a wheel's metadata, and the checksum of each of its files.

  The checksums stand for the content, and are quick to read.
  """
  with zipfile.ZipFile(path) as archive:
    checksums = {entry.filename: entry.CRC for entry in archive.infolist()}
    (metadata_file,) = filter(_METADATA.fullmatch, checksums)
    if archive.getinfo(metadata_file).file_size > _MAX_METADATA_BYTES:
      raise ValueError(f"its METADATA is over {_MAX_METADATA_BYTES:,} bytes")
    return email.message_from_bytes(archive.read(metadata_file)), checksums
