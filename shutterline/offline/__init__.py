"""What the file commands do, with no server."""
