"""A stand-in for the stock, payment and shipping services of order.py. It prints each thing that it does."""

import json
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer


class Shop(HTTPServer):
    def __init__(self, port: int) -> None:
        super().__init__(("127.0.0.1", port), Handler)
        self.replies: dict[str, str] = {}  # By idempotency key.

    def do(self, path: str, body: dict[str, object]) -> str:
        print(path, body, flush=True)
        return f"{path.strip('/s')}-{len(self.replies) + 1}"


class Handler(BaseHTTPRequestHandler):
    server: Shop

    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if body.get("city") == "Atlantis":
            self.send_error(422, "No carrier goes there")
            return
        key, replies = self.headers["Idempotency-Key"], self.server.replies
        if key not in replies:
            replies[key] = self.server.do(self.path, body)
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(replies[key]).encode())

    def log_message(self, *_: object) -> None:
        pass


if __name__ == "__main__":
    Shop(int(sys.argv[1]) if len(sys.argv) > 1 else 8017).serve_forever()
