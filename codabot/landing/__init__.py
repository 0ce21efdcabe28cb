"""The landing queue: it moves the base, and only ever to a commit that passed the checks."""
