"""The steps that take a task from a request to a reviewed branch."""
