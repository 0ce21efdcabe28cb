"""What all calls to outside services share: their errors, an HTTP client, and back-off."""
