"""The jobs that a running bot does besides driving tasks."""
