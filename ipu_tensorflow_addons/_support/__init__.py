"""Plumbing that the package and the toolkit share.

It imports only the standard library, so the toolkit can use it before anything
is installed.
"""
