"""Point a trained model at new video."""
