"""Pull requests: opened for finished tasks, and followed until they merge, on any forge."""
