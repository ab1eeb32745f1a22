"""The memory and time that `upload MANIFEST` itself takes, against a stub that accepts every row.

python -m benchmarks.archive 10000 1000000
"""

import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from tempfile import TemporaryDirectory


class Stub(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self._answer({"sources": {"archive": "/archive"}})

    def do_POST(self) -> None:
        rows = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["rows"]
        self._answer({"results": [{"outcome": "added", "status": "pending"}] * len(rows)})

    def _answer(self, body: object) -> None:
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_: object) -> None:
        pass


def measure(rows: int, url: str) -> str:
    with TemporaryDirectory() as folder:
        with open(manifest := Path(folder, "manifest.csv"), "w") as file:
            file.write("file,listing,id,user,caption,tags,votes,hidden,uploaded_at\n")
            for n in range(rows):
                file.write(f"/archive/{n}.jpg,l{n // 50},p{n},u{n % 9973},Photo {n},a|b,{n % 7},no,2020-02-03 10:00\n")
        env = os.environ | {"SHUTTERLINE_URL": url, "SHUTTERLINE_API_KEY": "stub", "XDG_STATE_HOME": folder}
        command = subprocess.Popen([sys.executable, "-m", "shutterline", "upload", manifest], env=env)
        _, status, used = os.wait4(command.pid, 0)
    assert status == 0
    return f"{rows:,} rows: at most {used.ru_maxrss / 1024:.0f} MiB, {used.ru_utime + used.ru_stime:.1f} s of CPU"


if __name__ == "__main__":
    with HTTPServer(("127.0.0.1", 0), Stub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        for count in sys.argv[1:]:
            print(measure(int(count), f"http://127.0.0.1:{server.server_port}"))
        server.shutdown()
