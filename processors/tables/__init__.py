"""CSV and JSON Lines as people save them."""
