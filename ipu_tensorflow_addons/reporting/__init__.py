"""Writes the reports of sweeps and of evaluations, in three formats."""
