"""Each listing's cover photos."""
