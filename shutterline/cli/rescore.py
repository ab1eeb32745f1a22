"""`shutterline rescore`."""

import click

from models.bundle import load_bundle
from processors.errors import InputError
from shutterline.cli.connect import connected
from shutterline.cli.options import model_option
from shutterline.output import note, reporting
from streams.analyse import rescore
from streams.analyse.models import try_model


@click.command()
@model_option
@click.option("--back", is_flag=True, help="Move to the model that was active before the last rescore.")
@click.option("--hold", is_flag=True, help="Stop before the switch, so that `ranking preview` can compare the models.")
@click.option("--cancel", is_flag=True, help="Abandon an unfinished rescore.")
@click.option("--force", is_flag=True, help="Switch even if some photos cannot be rescored.")
def command(model: str | None, back: bool, hold: bool, cancel: bool, force: bool) -> None:
    """Move the stored photos to another model.

    Workers judge the renditions when live uploads leave them room. Answers come from the old model until every
    photo is done. If this command is interrupted, run it again to resume. After --hold, run it with no
    option to switch.
    """
    if [model is not None, back, cancel].count(True) > 1:
        raise click.UsageError("Give only one of --model, --back and --cancel.")
    with connected() as services:
        ranking = services.models.ranking()
        if cancel:
            rescore.cancel(services)
            note(f"The service stays on {ranking.active.version}.")
            return
        target = ranking.previous if back else None if model else ranking.next
        if back and not target:
            raise InputError("There has been no rescore, so there is no model to move back to.")
        if not (target or model):
            raise click.UsageError(f"The service is on {ranking.active.version}. Name the new model with --model.")
        target = target or services.models.store(load_bundle(str(model)))
        if services.config.triton:
            # Otherwise live uploads would wait for a model that the server does not hold.
            try_model(services.models.open(target))
        with reporting() as report:
            rescore.rescore(services, target, report, force=force, hold=hold)
        if services.models.ranking().held:
            note(f"{target.version} is ready. `ranking preview` compares its covers, and `rescore` switches to it.")
        else:
            note(f"The service is on {target.version}.")
