"""The knowledge base and task status, served to a person's own agents."""
