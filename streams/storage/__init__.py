"""Redis, the blob store, and what is kept there that belongs to no one feature."""
