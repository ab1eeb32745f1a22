"""`shutterline keys`."""

import click

from shutterline.cli.connect import connected
from shutterline.cli.options import json_option
from shutterline.output import note, print_json, print_table
from streams.storage.api_keys import SCOPES, Scope


@click.group()
def command() -> None:
    """Create, list and revoke API keys."""


@command.command()
@click.argument("name")
@click.option("--scope", "scopes", multiple=True, required=True, type=click.Choice(SCOPES), help="Repeat for several.")
@json_option
def create(name: str, scopes: tuple[Scope, ...], as_json: bool) -> None:
    """Make a key for the service NAME, and print it once.

    \b
    upload    send, edit and delete photos; send listings
    read      photos, covers, spots and search
    personal  who uploaded a photo; one user's ratings and recommendations
    review    the review queue and its decisions
    admin     all of these, exact positions, erasure and dead letters
    """
    if not 0 < len(name) <= 200:
        raise click.BadParameter("takes 1 to 200 characters", param_hint="NAME")
    with connected(whole=False) as services:
        key, secret = services.api_keys.create(name, scopes)
    if as_json:
        print_json(key.model_dump() | {"key": secret})
    else:
        note(f"Made the key {key.id}. Only its hash is kept, so copy it now:")
        click.echo(secret)


@command.command("list")
@json_option
def list_(as_json: bool) -> None:
    """Show the stored keys. SHUTTERLINE_API_KEY is not among them."""
    with connected(whole=False) as services:
        keys = services.api_keys.all()
    if as_json:
        for key in keys:
            print_json(key.model_dump())
    else:
        print_table(["ID", "Name", "Scopes", "Made"], [(k.id, k.name, " ".join(k.scopes), k.created_at) for k in keys])


@command.command()
@click.argument("key_id", metavar="ID")
def revoke(key_id: str) -> None:
    """Stop a key from working, at once and on every replica."""
    with connected(whole=False) as services:
        note(f"Revoked {services.api_keys.revoke(key_id).name}.")
