"""`ipu-addons plan`, and its reading of models that anyone may have saved."""
