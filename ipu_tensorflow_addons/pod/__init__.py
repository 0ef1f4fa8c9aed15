"""Shares a pod's IPUs between tests. Nothing here imports TensorFlow."""
