"""Each photo's record, which all other state follows."""
