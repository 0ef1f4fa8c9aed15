"""Plumbing that the package and the toolkit share.

It imports only the standard library.
"""
