"""Judging a change of ranking before it is made."""
