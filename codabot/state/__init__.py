"""Journals, and the SQLite files that are projected from them."""
