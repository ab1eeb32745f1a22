"""`shutterline model`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from shutterline.cli.options import json_option, model_option
from shutterline.output import note, print_json, print_table

if TYPE_CHECKING:
    from models.bundle import Bundle


def _bundle(model: str | None) -> "Bundle":
    from models.bundle import load_bundle
    from shutterline.settings import load_settings

    return load_bundle(load_settings(model=model).model)


def _stored_bundles() -> list["Bundle"]:
    from shutterline.cli.connect import connected

    with connected() as services:
        return [services.models.bundle(info) for info in services.models.in_use()]


@click.group("model")
def command() -> None:
    """Inspect a bundle, or export it for Triton."""


@command.command()
@model_option
@json_option
def show(model: str | None, as_json: bool) -> None:
    """Show a bundle's version, input and labels."""
    from models.triton.names import model_name

    bundle = _bundle(model)
    manifest = bundle.manifest
    names = {"version": bundle.version, "triton_model": model_name(bundle), "folder": str(bundle.folder)}
    if as_json:
        print_json(names | manifest.model_dump(mode="json"))
        return
    rows = [
        ("Version", bundle.version),
        ("Description", manifest.description),
        ("Network", manifest.architecture),
        ("Input", f"{manifest.input_size} × {manifest.input_size} pixels, {manifest.fit}"),
        ("Categories", ", ".join(manifest.labels)),
        ("Subjects", ", ".join(manifest.subjects) or "none"),
        ("Embedding", f"{manifest.embedding_size} dimensions"),
        ("Searches by words", "yes" if manifest.text_tower else "no"),
        ("Name in Triton", names["triton_model"]),
        ("Folder", f"{bundle.folder}{'' if bundle.folder.is_dir() else ' (made on first use)'}"),
    ]
    print_table(["Field", "Value"], rows)


@command.command()
@click.argument("repository", type=click.Path(file_okay=False, path_type=Path), default="model-repository")
@model_option
@click.option("--device", type=click.Choice(["cpu", "gpu"]), default="cpu", show_default=True)
@click.option(
    "--backend",
    type=click.Choice(["onnxruntime", "python"]),
    default="onnxruntime",
    show_default=True,
    help="onnxruntime for NVIDIA's container, python for the nvidia-pytriton wheel.",
)
@click.option("--max-batch", type=click.IntRange(1, 1024), help="By default 16 on a CPU and 128 on a GPU.")
@click.option(
    "--instances",
    type=click.IntRange(1, 256),
    default=2,
    show_default=True,
    help="Copies that run side by side: each on one core, or all on each GPU.",
)
@click.option(
    "--queue-delay-us",
    type=click.IntRange(0, 10_000_000),
    help="Microseconds that a request waits for others. By default 0 on a CPU and 1000 on a GPU.",
)
@click.option(
    "--with-stored",
    is_flag=True,
    help="Also export the bundles that the service's stored photos use. It reads Redis and the blob store.",
)
@json_option
def export(repository: Path, model: str | None, with_stored: bool, as_json: bool, **serving: Any) -> None:
    """Write a bundle into the Triton model repository REPOSITORY, by default ./model-repository.

    Models that are already there stay, so one server can hold the old and the new during a rescore.
    """
    import shlex

    from models.triton import repository as triton

    bundles = {bundle.version: bundle for bundle in [_bundle(model), *(_stored_bundles() if with_stored else [])]}
    for bundle in bundles.values():
        folder = triton.export(bundle, repository, triton.Serving(**serving))
        if as_json:
            print_json({"triton_model": folder.name, "folder": str(folder)})
        else:
            click.echo(f"Wrote {folder}")
    if not as_json:
        note(f"Serve it with: tritonserver --model-repository={shlex.quote(str(repository))}")
        note("Then give the workers its gRPC address: SHUTTERLINE_TRITON=host:8001")
