"""Replay dated photos through the product, to measure what aging and learning gain."""
