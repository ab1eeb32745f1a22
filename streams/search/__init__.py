"""The similarity index and its groups."""
