"""Confines a command: `confine.wrap` takes a `policy.Policy`, and gives the command line to run."""
