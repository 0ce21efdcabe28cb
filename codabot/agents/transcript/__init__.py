"""What the readers of all transcript formats share."""
