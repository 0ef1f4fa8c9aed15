"""`python -m ipu_tensorflow_addons` is the `ipu-addons` command."""

from ipu_tensorflow_addons.cli import main

if __name__ == "__main__":
  main.main()
