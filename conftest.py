"""Lets plain pytest run what `all_tests` does."""

pytest_plugins = ["ipu_tensorflow_addons.testing.plugin"]

collect_ignore_glob = ["*_hardware_test.py"]
