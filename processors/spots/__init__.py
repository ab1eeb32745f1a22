"""Ratings of places, and the recommenders of photo spots."""
