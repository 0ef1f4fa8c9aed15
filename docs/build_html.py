"""Usage: build_html SOURCE_DIR OUTPUT_DIR. Any warning is an error."""

import os
import sys
import tempfile

from sphinx.cmd import build

if __name__ == "__main__":
  os.environ.update(TF_CPP_MIN_LOG_LEVEL="2", TF_ENABLE_ONEDNN_OPTS="0")
  with tempfile.TemporaryDirectory() as doctrees:
    options = ["-q", "-W", "--keep-going", "-d", doctrees]
    sys.exit(build.main([*options, *sys.argv[1:]]))
