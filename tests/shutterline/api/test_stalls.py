"""Slow, idle and greedy clients hold up nobody else. They talk to a real server over raw sockets."""

import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress

import httpx
import pytest
import uvicorn

from shutterline.api import bodies
from shutterline.api.app import create_app, prepare
from shutterline.api.guards import pools
from shutterline.api.guards.connections import limited_protocol
from shutterline.service import photos
from shutterline.service.search import matches
from tests.support import ADMIN_KEY, eventually, real_photo

KEY = f"Authorization: Bearer {ADMIN_KEY}"
PHOTO = real_photo(size=(300, 200))
UPLOAD = "/v1/listings/cafe/photos"
MEBIBYTE = 1 << 20


@contextmanager
def serving(settings):
    app = create_app(settings)
    prepare(app, threading.Event())
    server = uvicorn.Server(uvicorn.Config(app, port=0, http=limited_protocol(settings), ws="none", log_config=None))
    with ThreadPoolExecutor(1) as thread, ExitStack() as sockets:
        thread.submit(server.run)
        sockets.callback(setattr, server, "should_exit", True)
        eventually(lambda: server.started)
        address = server.servers[0].sockets[0].getsockname()
        http = httpx.Client(
            base_url="http://{}:{}".format(*address),
            headers=[KEY.split(": ")],
            timeout=60,
            limits=httpx.Limits(max_connections=None),
        )

        def connect(*lines, body=b""):
            client = sockets.enter_context(socket.create_connection(address, timeout=60))
            client.sendall("".join(f"{line}\r\n" for line in lines).encode() + body)
            return client

        http.connect, http.connections = connect, server.server_state.connections
        yield sockets.enter_context(http)


@pytest.fixture(scope="module")
def impatient(make_settings):
    with serving(make_settings(client_timeout=1)) as http:
        yield http


@pytest.fixture(scope="module")
def patient(make_settings):
    with serving(make_settings(client_timeout=600, upload_memory=4 * MEBIBYTE, max_connections=120)) as http:
        yield http


def begin(http, call, length, *headers, body=b""):
    return http.connect(f"{call} HTTP/1.1", "Host: test", f"Content-Length: {length}", *headers, "", body=body)


def status(client):
    """Of the next answer, or None if the server has closed the connection."""
    with suppress(ConnectionError):
        if answer := client.recv(65536):
            return int(answer.split()[1])
    return None


def test_the_key_is_checked_before_any_body_is_read(patient):
    for call in "PUT /v1/listings/cafe", "PATCH /v1/photos/p", f"POST {UPLOAD}", "PATCH /photos/p", "PUT /review/cafe":
        assert status(begin(patient, call, MEBIBYTE, "HX-Request: true")) == 401, call
    assert patient.post("/sign-in", data={"key": "x" * 20_000}).status_code == 413


def test_a_body_that_stalls_or_trickles_is_timed_out(impatient):
    stalled, trickling = (begin(impatient, f"POST {UPLOAD}", MEBIBYTE, KEY, body=bytes(50_000)) for _ in range(2))
    signing_in = begin(impatient, "POST /sign-in", 100, "Content-Type: application/x-www-form-urlencoded")
    with pytest.raises(ConnectionError):
        for _ in range(1000):
            trickling.sendall(b"x")
            time.sleep(0.05)
    assert (status(stalled), status(signing_in)) == (408, 408)


def test_a_slow_upload_that_keeps_moving_is_accepted(impatient):
    client = begin(impatient, f"POST {UPLOAD}", len(PHOTO) + 20 * bodies.STEP, KEY, body=PHOTO)
    for _ in range(20):
        time.sleep(0.1)
        client.sendall(bytes(bodies.STEP))
    assert status(client) == 202


def test_clients_that_never_finish_asking_or_never_read_are_dropped(impatient):
    impatient.connect()
    impatient.connect("GET /healthz HTTP/1.1", "Host: te")
    refused = begin(impatient, "PUT /v1/listings/cafe", MEBIBYTE)
    assert status(refused) == 401
    refused.sendall(b"x")  # This cancels uvicorn's own timer.
    deaf = impatient.connect()
    deaf.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1)
    with suppress(ConnectionError):
        for _ in range(6):
            deaf.sendall(b"GET /openapi.json HTTP/1.1\r\n\r\n" * 15)
            time.sleep(0.1)
    eventually(lambda: not impatient.connections)


@pytest.mark.parametrize(
    "request_",
    [
        b"GET / HTTP/1.1\r\nA: " + b"a" * 90_000,
        b"GET / HTTP/1.1\r\n" + b"A: b\r\n" * 200,
        b"GET / HTTP/1.1\r\n\r\n" * 50,
    ],
    ids=["long header", "many headers", "pipelined"],
)
def test_a_request_head_cannot_take_much_memory(patient, request_):
    assert status(patient.connect(body=request_)) == 400


def test_clients_without_a_key_cannot_use_up_the_connections(patient):
    uploading = begin(patient, f"POST {UPLOAD}", len(PHOTO), KEY, "Expect: 100-continue")
    assert status(uploading) == 100
    strangers = [patient.connect("PUT /v1/listings/cafe HTTP/1.1") for _ in range(300)]
    assert status(begin(patient, "GET /v1/listings/cafe/covers", 0, KEY)) == 200
    assert status(strangers[0]) is None and len(patient.connections) <= 120
    uploading.sendall(PHOTO)
    assert status(uploading) == 202


def test_probes_answer_when_stalled_uploads_hold_every_connection(patient):
    stalled = []
    for _ in range(130):
        stalled.append(begin(patient, f"POST {UPLOAD}", MEBIBYTE, KEY, "Expect: 100-continue"))
        assert status(stalled[-1]) == 100
    assert status(begin(patient, "GET /readyz", 0)) == 200
    assert status(begin(patient, f"POST {UPLOAD}", len(PHOTO), KEY, body=PHOTO)) == 202
    assert status(stalled[0]) is None and len(patient.connections) <= 120
    for client in stalled:
        client.close()


def test_stalled_uploads_give_their_memory_to_live_ones(patient, monkeypatch):
    monkeypatch.setattr(bodies, "STALLED_SECONDS", 0.2)
    stalled = begin(patient, f"POST {UPLOAD}", 4 * MEBIBYTE, KEY, body=bytes(3 * MEBIBYTE))
    time.sleep(0.5)
    eventually(lambda: patient.post(UPLOAD, content=PHOTO + bytes(2 * MEBIBYTE)).status_code == 202)
    assert status(stalled) == 408


@pytest.mark.parametrize(
    ("method", "path", "module", "function"),
    [
        ("POST", "/v1/search", matches, "search"),
        ("GET", "/v1/search?photo=p&box=0,0,9,9", matches, "search"),
        ("GET", "/v1/photos/p/measures", photos, "measures"),
    ],
)
def test_ninety_heavy_calls_hold_up_no_other(patient, monkeypatch, method, path, module, function):
    release, answers = threading.Event(), []

    def held(*_):
        release.wait(60)
        raise pools.Unavailable("Released.")

    def call():
        answers.append(patient.request(method, path, content=b"x" if method == "POST" else None))

    monkeypatch.setattr(module, function, held)
    with ThreadPoolExecutor(90) as callers:
        try:
            for _ in range(90):
                callers.submit(call)
            eventually(lambda: len(answers) == 90 - 66)
            assert {(answer.status_code, answer.headers["retry-after"]) for answer in answers} == {(503, "1")}
            assert patient.post(UPLOAD, content=PHOTO).status_code == 202
            for light in "/v1/listings/cafe/covers", "/readyz", "/v1/groups?q=cake":
                assert patient.get(light).status_code == 200
            assert len(answers) == 90 - 66
        finally:
            release.set()
