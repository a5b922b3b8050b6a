"""From pixels to features. Each module makes one artifact from one video, with `write`."""
