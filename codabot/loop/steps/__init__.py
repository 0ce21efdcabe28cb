"""One module for each step. A step moves its task on by one entry, and is safe to run again."""
