"""Frames by presentation time, from video files and from EPIC-Kitchens' frame archives."""
