"""Asking a person: on a page, or through a file."""
