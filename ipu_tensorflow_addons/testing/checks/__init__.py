"""The checks of gradients and of saving, which `testing` exports."""
