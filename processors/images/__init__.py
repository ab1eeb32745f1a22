"""From a file's bytes to upright pixels, and the facts that the file states."""
