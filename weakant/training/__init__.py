"""Fitting a model, and cross-validation over folds and rounds."""
