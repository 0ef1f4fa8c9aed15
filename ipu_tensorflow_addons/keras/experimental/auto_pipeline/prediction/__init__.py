"""Profiles, partitions and the search for the best settings."""
