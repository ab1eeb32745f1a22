"""Users' ratings of places, and the spots recommended from them."""
