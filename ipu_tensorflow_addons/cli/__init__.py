"""The `ipu-addons` command, with a module for each subcommand."""
