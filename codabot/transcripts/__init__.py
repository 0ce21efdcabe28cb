"""The archive of agent transcripts, and its index."""
