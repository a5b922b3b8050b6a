"""The anticipation model, and how it is trained, saved and loaded."""
