"""What a task is, and how it may change. Nothing here touches a file, a process or the network."""
