"""Labelled segments: one reader a dataset, all giving one record, and the task defined on it."""
