"""The files of a project: making them, pointing them at data, and upgrading them."""
