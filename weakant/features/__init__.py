"""From frames to features. Each is declared in a file of its own, and listed in `registry`."""
