"""Training the embedding on a site's own products."""
