"""`shutterline up` as a user runs it. Kafka is the tests' own, so it also shows that a named server is not started."""

import os
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress

import httpx
import psutil

from shutterline.stack.state import running_settings
from tests.support import eventually, json_lines, real_photo, shutterline


def running(processes):
    alive = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                alive.append(process)
    return alive


@contextmanager
def up(folder, *options, env):
    command = [sys.executable, "-P", "-m", "shutterline", *options, "up", "--data=data", "--port=0"]
    with psutil.Popen(command, cwd=folder, env=os.environ | env, stdout=subprocess.PIPE, text=True) as process:
        try:
            process.url, process.key = (process.stdout.readline().split()[-1] for _ in range(2))
            yield process
        finally:
            with suppress(psutil.NoSuchProcess):
                process.terminate()


def test_up_serves_restarts_recovers_from_its_own_death_and_leaves_nothing(make_settings, tmp_path):
    settings, data = make_settings(), tmp_path / "data"
    (tmp_path / "settings.toml").write_text(f'kafka = "{settings.kafka}"\nprefix = "{settings.prefix}"\n')
    (tmp_path / "photo.jpg").write_bytes(real_photo())
    # A folder of the user's with a package's name.
    (tmp_path / "models").mkdir()
    (tmp_path / "models" / "__init__.py").touch()
    env = {"SHUTTERLINE_PARTITIONS": "1", "SHUTTERLINE_DECODERS": "1", "SHUTTERLINE_SESSION_SECONDS": "2"}

    with up(tmp_path, "--config=settings.toml", env=env) as first:
        assert not (data / "kafka").exists()
        assert "in use by process" in shutterline("up", "--data", data, "--port=0", check=False).stderr
        (api,) = [child for child in first.children() if "serve" in child.cmdline()]
        api.kill()
        upload = ["upload", tmp_path / "photo.jpg", "--listing=cafe", "--wait", "--json"]
        eventually(lambda: answers(first.url))
        [photo] = json_lines(shutterline(*upload, env={"SHUTTERLINE_DATA": str(data)}))
        assert photo["status"] == "ready"
        orphans = first.children(recursive=True)
        first.kill()
    eventually(lambda: not running(orphans))
    assert running_settings(data) == {}

    with up(tmp_path, "--config=settings.toml", env=env) as second:
        assert (second.url, second.key) == (first.url, first.key)
        key = {"Authorization": f"Bearer {second.key}"}
        assert httpx.get(f"{second.url}/v1/photos/{photo['id']}", headers=key).json()["status"] == "ready"
        assert [path for path in [data, *data.iterdir()] if path.stat().st_mode & 0o077] == []
        family = second.children(recursive=True)
        second.send_signal(signal.SIGTERM)
        assert second.wait(120) == 0
    eventually(lambda: not running(family))

    shutil.rmtree(data / "redis" / "appendonlydir")
    env |= {"SHUTTERLINE_CONFIG": str(tmp_path / "settings.toml")}
    for arguments, more in (("up", "--port=0"), env), (("doctor", "--json"), {}):
        done = shutterline(*arguments, env=more | {"SHUTTERLINE_DATA": str(data)}, check=False)
        assert (done.returncode, "Redis was lost" in done.stdout + done.stderr) == (1, True)
    assert "starts afresh" in shutterline("adopt", "--data", data, env=env).stderr
    assert list(data.glob("blobs/originals/*/*"))


def answers(url):
    with suppress(httpx.TransportError):
        return httpx.get(f"{url}/readyz").is_success
    return False


def test_a_taken_port_is_named_before_anything_starts(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        done = shutterline("up", "--data", tmp_path, "--port", port, check=False)
    assert done.returncode == 1
    assert f"port {port}: the port is taken" in done.stderr
    assert not list(tmp_path.rglob("*.pid"))


def test_a_child_that_cannot_start_is_quoted_and_the_rest_are_stopped(make_settings, tmp_path):
    env = {"SHUTTERLINE_KAFKA": make_settings().kafka, "SHUTTERLINE_BLOBS": "ftp://photos"}
    done = shutterline("up", "--data", tmp_path, "--port=0", env=env, check=False)
    assert done.returncode == 1
    assert "must be a folder or an s3:// URL" in done.stderr
    assert not any(psutil.pid_exists(int(file.read_text())) for file in tmp_path.rglob("*.pid"))
