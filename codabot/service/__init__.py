"""What anyone may ask, and who may ask it."""
