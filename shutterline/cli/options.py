"""Options that several commands take."""

import click

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON Lines instead of a table.")

model_option = click.option("--model", metavar="M", help="fast (the default), accurate, or a bundle's folder.")
