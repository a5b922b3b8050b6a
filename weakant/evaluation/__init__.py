"""Scores beside baselines, the report, and the paper's tables."""
