"""Usage: guides.py [PAGE...]. Prints the commands on the pages, one a line.

With no page, it reads the README and every guide.
"""

from __future__ import annotations

import re
import sys
import textwrap
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.rst"))]
BLOCKS = {
  ".md": re.compile(r"^```(\w*)\n(.*?)^```$", re.M | re.S),
  ".rst": re.compile(r"^\.\. code-block:: (\w+)\n((?:(?: .*)?\n)+)", re.M),
}


def blocks(page: Path, language: str) -> list[str]:
  return [
    textwrap.dedent(code).strip("\n") + "\n"
    for name, code in BLOCKS[page.suffix].findall(page.read_text())
    if name == language
  ]


def commands(page: Path) -> list[str]:
  script = re.sub(r" \\\n *", " ", "".join(blocks(page, "sh")))
  return [line for line in script.splitlines() if line]


if __name__ == "__main__":
  for page in list(map(Path, sys.argv[1:])) or PAGES:
    for command in commands(page):
      print(command)
