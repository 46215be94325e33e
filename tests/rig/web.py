"""A static web server with the one rule that PEP 691 needs: index.json for those who prefer JSON."""

import sys
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

JSON = "application/vnd.pypi.simple.v1+json"


class Handler(SimpleHTTPRequestHandler):
    def send_head(self):
        if "negotiate" in sys.argv and self.path.endswith("/") and self.headers.get("Accept", "").startswith(JSON):
            self.path += "index.json"
        return super().send_head()

    def guess_type(self, path):
        return JSON if path.endswith("index.json") else super().guess_type(path)

    def log_request(self, code="-", size="-"):
        with Path(sys.argv[3]).open("a") as log:
            log.write(f"{self.command} {self.path}\n")


if __name__ == "__main__":
    ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), partial(Handler, directory=sys.argv[2])).serve_forever()
