"""The markdown under `docs/`: read, indexed, searched and kept healthy."""
