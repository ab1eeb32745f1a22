"""The deployment files, rendered by the real tools, with each container as one plain record."""

import json
import os
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import yaml

from tests.deploy.tools import run

ROOT = Path(__file__).parents[2]
MONITORING = ROOT / "k8s" / "monitoring"
OVERLAYS = ["trial", "production"]
COMPOSE = {"compose": ["compose.yaml"], "compose-gpu": ["compose.yaml", "compose.gpu.yaml"]}
SECRETS = {
    name: name[0] * 48 for name in ("SHUTTERLINE_API_KEY", "KAFKA_PASSWORD", "REDIS_PASSWORD", "GRAFANA_PASSWORD")
}


@dataclass
class Container:
    name: str
    image: str
    command: list[str]
    variables: dict[str, str]
    probes: list[tuple[int, str]]
    """The port and path of each check over HTTP."""

    @property
    def is_ours(self):
        return self.image.rpartition("/")[2].startswith("shutterline:")


def compose_arguments(name):
    return [f"--env-file={os.devnull}", *(f"--file={ROOT / 'docker' / file}" for file in COMPOSE[name])]


@cache
def compose(name):
    variables = os.environ | SECRETS | {"TRITON_REPOSITORY": "nvidia/tritonserver"}
    rendered = run("docker-compose", *compose_arguments(name), "config", "--format=json", env=variables)
    return json.loads(rendered)["services"]


@cache
def overlay_text(name):
    return run("kustomize", "build", ROOT / "k8s" / "overlays" / name)


def resources(overlay, *kinds):
    return [each for each in yaml.load_all(overlay_text(overlay), yaml.CSafeLoader) if each["kind"] in kinds]


def pods(overlay):
    """The pod templates, by their workload's name."""
    return {
        each["metadata"]["name"]: each["spec"]["template"] for each in resources(overlay, "Deployment", "StatefulSet")
    }


def pod_containers(pod):
    return pod["spec"].get("initContainers", []) + pod["spec"]["containers"]


def named_ports(pod):
    return {port["name"]: port["containerPort"] for each in pod_containers(pod) for port in each.get("ports", [])}


def containers(deployment):
    found = _of_compose(deployment) if deployment in COMPOSE else _of_overlay(deployment)
    return {container.name: container for container in found}


def _of_compose(name):
    for service, spec in compose(name).items():
        urls = re.findall(r"http://127\.0\.0\.1:(\d+)([\w/-]+)", " ".join(spec.get("healthcheck", {}).get("test", [])))
        probes = [(int(port), path) for port, path in urls]
        yield Container(service, spec["image"], spec.get("command") or [], spec.get("environment", {}), probes)


def _of_overlay(name):
    maps = {each["metadata"]["name"]: each["data"] for each in resources(name, "ConfigMap")}
    for pod in pods(name).values():
        for spec in pod_containers(pod):
            variables = {}
            for source in spec.get("envFrom", []):
                variables |= maps[source["configMapRef"]["name"]] if "configMapRef" in source else {}
            # What the cluster fills in is a number of cores or a secret.
            variables |= {each["name"]: each.get("value", "2") for each in spec.get("env", [])}
            checks = [check["httpGet"] for key, check in spec.items() if key.endswith("Probe") and "httpGet" in check]
            probes = [(named_ports(pod)[check["port"]], check["path"]) for check in checks]
            command = spec.get("command", []) + spec.get("args", [])
            yield Container(spec["name"], spec["image"], command, variables, probes)
