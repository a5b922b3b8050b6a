"""Whole projects: making one, pointing it at data, and running DVC experiments in it."""
