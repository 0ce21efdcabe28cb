"""The demo, and the stand-ins that the tests share with it."""
