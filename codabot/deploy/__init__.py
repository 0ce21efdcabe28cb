"""The files that keep codabot running: systemd and launchd services, and Kubernetes manifests."""
