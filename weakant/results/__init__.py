"""Scores beside baselines, the report, the paper's tables and the challenge submission."""
