"""Gitea, and its fork Forgejo."""
