"""A site's webhook endpoint on loopback, which checks each call with the `standardwebhooks` library."""

import base64
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from standardwebhooks import Webhook, WebhookVerificationError

SECRET = "whsec_" + base64.b64encode(b"the secret of the tests' own site").decode()
TOKEN = "token%2Fin-the-address"


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        site, body = self.server, self.rfile.read(int(self.headers["content-length"]))
        try:
            call = Webhook(site.secret).verify(body, dict(self.headers)) | {"id": self.headers["webhook-id"]}
        except WebhookVerificationError:
            call = None
        site.calls.append(call)
        site.paths.add(self.path)
        site.login = self.headers["authorization"]
        answer = site.answer(call) if call else 400
        status, headers = answer if isinstance(answer, tuple) else (answer, {})
        if status == 204:
            site.accepted.append(call)
        with suppress(OSError):  # the caller has given up
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()

    def log_message(self, *_):
        pass


class Site(ThreadingHTTPServer):
    """Set `answer` to a function from a call to a status, or to a status and headers. It accepts with 204."""

    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler, bind_and_activate=False)
        self.server_bind()
        self.url = f"http://127.0.0.1:{self.server_port}/hooks?key={TOKEN}"
        self.secret, self.answer = SECRET, lambda call: 204
        self.calls, self.accepted, self.paths = [], [], set()
        self.env = {"SHUTTERLINE_WEBHOOK__URL": self.url, "SHUTTERLINE_WEBHOOK__SECRET": SECRET}

    @contextmanager
    def listening(self):
        """Until then, connections are refused."""
        self.server_activate()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield self
        finally:
            self.shutdown()

    def data(self, kind):
        return [call["data"] for call in self.accepted if call["type"] == kind]
