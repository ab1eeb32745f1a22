"""From an upload to its facts and judgements, and the models that make them."""
