"""`codabot doctor`: looks at everything that codabot depends on."""
