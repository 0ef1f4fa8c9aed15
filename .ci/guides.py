"""Usage: guides.py [PAGE...]. Prints the commands on the pages, one a line.

With no page, it reads the README and every guide whose commands CI can type.
"""

from __future__ import annotations

import re
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
CODE_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)

# Its commands share a shell, so workspace_test.py types them.
YOUR_REPOSITORY = DOCS / "your-repository.md"
_NEEDS_AN_SDK = DOCS / "sdk.md"


def indexed_pages() -> dict[str, list[Path]]:
  """Returns the pages that the manual's index lists, by its headings."""
  pages = {}
  for section in (DOCS / "index.md").read_text().split("\n## ")[1:]:
    heading = section.splitlines()[0]
    links = re.findall(r"^\| \[.*?\]\((.*?)\)", section, re.MULTILINE)
    pages[heading] = [DOCS / link for link in links]
  return pages


def typed_pages() -> list[Path]:
  """Returns the pages whose commands CI types."""
  guides = [page for page in indexed_pages()["Guides"] if page != _NEEDS_AN_SDK]
  return [ROOT / "README.md", *guides]


def blocks(page: Path, language: str) -> list[str]:
  """Returns the code of each of a page's fenced blocks in that language."""
  found = CODE_BLOCK.findall(page.read_text())
  return [code for name, code in found if name == language]


def commands(page: Path) -> list[str]:
  """Returns a page's shell commands, with their continuation lines joined."""
  script = re.sub(r" \\\n *", " ", "".join(blocks(page, "sh")))
  return [line for line in script.splitlines() if line]


if __name__ == "__main__":
  pages = [page for page in typed_pages() if page != YOUR_REPOSITORY]
  for page in [Path(name) for name in sys.argv[1:]] or pages:
    for command in commands(page):
      print(command)
