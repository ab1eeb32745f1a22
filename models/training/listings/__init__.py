"""Training the classifier of listings' names."""
