"""How well a bundle agrees with people, and finds products."""
