"""Receives webhooks on loopback, and verifies them with the library of Standard Webhooks.

Usage: webhook_receiver.py SECRETS_FILE

It writes its port to `port`. For each request it adds a line to `received`: the event's type, and
what the library says of the request under each secret, and of the same request with a changed body.
"""

import json
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

from standardwebhooks import Webhook, WebhookVerificationError  # type: ignore[import-not-found]

SECRETS = Path(sys.argv[1]).read_text().split()


def verdict(secret: str, body: bytes, headers: dict[str, str]) -> str:
    try:
        Webhook(secret).verify(body, headers)
    except WebhookVerificationError:
        return "refused"
    return "verified"


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["content-length"]))
        headers = dict(self.headers)
        verdicts = [verdict(secret, body, headers) for secret in SECRETS]
        tampered = verdict(SECRETS[0], body.replace(b"skills.", b"skills_", 1), headers)
        with Path("received").open("a") as received:
            print(json.loads(body)["type"], *verdicts, f"tampered:{tampered}", file=received)
        self.send_response(204)
        self.end_headers()


server = HTTPServer(("127.0.0.1", 0), Handler)
Path("port").write_text(str(server.server_port))
server.serve_forever()
