"""Neighbours, groups, regions and words: the mathematics of visual search."""
