#!/usr/bin/env python3
"""An OAuth token server for the agents, as an HTTPS proxy that forwards nothing.

Usage: mock_login.py DIR

Listens on 127.0.0.1 and prints its port. It writes the certificate that clients must trust to
DIR/certificate.pem. A request to a path that ends in /token or /tokeninfo gets the tokens
`new-access` and `new-refresh`. Any other request gets a 404.
"""

from __future__ import annotations

import json
import ssl
import subprocess
import sys
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

HOSTS = ("platform.claude.com", "oauth2.googleapis.com")
TOKENS = {
    "access_token": "new-access",
    "refresh_token": "new-refresh",
    "token_type": "Bearer",
    "expires_in": 36000,
    "scope": "user:inference user:profile",
}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)

    def do_CONNECT(self) -> None:
        self.send_response(200)
        self.end_headers()
        self.close_connection = True
        with self.tls.wrap_socket(self.connection, server_side=True) as tunnel:
            Handler(tunnel, self.client_address, self.server)

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        is_refresh = self.path.endswith(("/token", "/tokeninfo"))
        data = json.dumps(TOKENS if is_refresh else {}).encode()
        self.send_response(200 if is_refresh else 404)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST

    def handle(self) -> None:
        with suppress(OSError):  # The client has exited, or wants another host.
            super().handle()

    def log_message(self, format: str, *args: Any) -> None:
        pass


def main() -> None:
    certificate, key = Path(sys.argv[1], "certificate.pem"), Path(sys.argv[1], "key.pem")
    names = ",".join(f"DNS:{host}" for host in HOSTS)
    options = "req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -subj /CN=mock"
    files = ["-out", str(certificate), "-keyout", str(key)]
    command = ["openssl", *options.split(), "-addext", f"subjectAltName={names}", *files]
    subprocess.run(command, check=True, capture_output=True)
    Handler.tls.load_cert_chain(certificate, key)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        print(server.server_port, flush=True)
        server.serve_forever()


if __name__ == "__main__":
    main()
