"""`shutterline doctor`."""

from contextlib import closing

import click

from shutterline import doctor
from shutterline.cli.options import json_option, model_option
from shutterline.output import note, print_json, print_table
from shutterline.settings import service_settings
from streams.logs import configure_logs
from streams.runtime import retention
from streams.services import Services


@click.command()
@model_option
@click.option("--acknowledge", is_flag=True, help="Stop reporting the events that have expired unread so far.")
@json_option
def command(model: str | None, acknowledge: bool, as_json: bool) -> None:
    """Check the settings, the servers and the model. Exits with 1 if a check fails."""
    configure_logs("error")
    settings = service_settings(model=model)
    with closing(Services(settings)) as services:
        if acknowledge:
            note(f"Acknowledged {retention.acknowledge(services)} expired events.")
        findings = list(doctor.findings(settings, services))
    if as_json:
        for finding in findings:
            print_json(finding)
    else:
        print_table(["Check", "Result", "Detail"], [list(finding.values()) for finding in findings])
    if any(finding["result"] == "failed" for finding in findings):
        raise SystemExit(1)
