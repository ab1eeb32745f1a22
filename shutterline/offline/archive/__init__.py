"""`upload MANIFEST`: reading the rows, and sending them."""
