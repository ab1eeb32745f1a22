"""What the API and the console both call. It applies each key's rights, and knows no HTTP."""
