"""Scores, thresholds and the search index."""
