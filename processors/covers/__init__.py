"""Choosing a listing's covers: what a photo shows, what suits the business, and who gets the places."""
