"""Serves a review on this machine only, and refuses what another site sends."""

import json
import os
from collections.abc import Callable
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from mimetypes import guess_type
from pathlib import Path
from typing import Any
from urllib.parse import unquote_to_bytes, urlsplit

from brainbleed.errors import InputError, first_line
from brainbleed.results.index import INDEX
from brainbleed.results.summary import LESIONS, SUMMARY
from brainbleed.review.desk import Desk
from brainbleed.writers.case_files import GROUPS, REPORT
from brainbleed.writers.pages import render

HOST, MAX_REQUEST_BYTES = "127.0.0.1", 65536
HTML, TEXT = "text/html; charset=utf-8", "text/plain; charset=utf-8"
HEADERS = {
    "Cache-Control": "no-store",
    "X-Frame-Options": "DENY",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
}
Answer = tuple[HTTPStatus, str, bytes]
NOT_FOUND = HTTPStatus.NOT_FOUND, TEXT, b"There is no such page."


class ReviewServer(ThreadingHTTPServer):
    def __init__(self, desk: Desk, port: int) -> None:
        try:
            super().__init__((HOST, port), _Handler)
        except (OSError, OverflowError) as error:
            raise InputError(f"cannot serve on port {port} ({first_line(error)}); choose another with --port") from None
        self.desk, self.url = desk, f"http://{HOST}:{self.server_port}/"


def serve(root: Path, port: int, model: str | None = None) -> None:
    desk = Desk(root, model)
    with ReviewServer(desk, port) as server:
        print(f"Review {root} at {server.url} and stop with Ctrl+C. Each decision is saved at once.", flush=True)
        try:
            server.serve_forever()
        finally:
            desk.close()


class _Handler(BaseHTTPRequestHandler):
    server: ReviewServer
    timeout = 30

    def do_GET(self) -> None:
        self._answer(self._get)

    def do_POST(self) -> None:
        self._answer(self._post)

    def log_message(self, format: str, *args: Any) -> None:
        """Addresses hold the names of cases."""

    def _answer(self, respond: Callable[[list[str]], Answer]) -> None:
        parts = [os.fsdecode(unquote_to_bytes(part)) for part in urlsplit(self.path).path.split("/")[1:]]
        try:
            status, kind, body = (
                respond(parts)
                if self._is_own()
                else (HTTPStatus.FORBIDDEN, TEXT, b"Only this review's own pages may ask.")
            )
        except (InputError, OSError) as error:
            status, kind, body = HTTPStatus.CONFLICT, TEXT, str(error).encode(errors="replace")
            if self.command == "GET":
                kind, body = HTML, render("message.html", message=str(error))
        self.send_response(status)
        for name, value in (HEADERS | {"Content-Type": kind, "Content-Length": str(len(body))}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def _is_own(self) -> bool:
        """The host's name rules out a site whose own name has been pointed here. Its port may be a tunnel's."""
        host, origin = self.headers.get("Host", ""), self.headers.get("Origin")
        return (
            host.partition(":")[0] in (HOST, "localhost")
            and self.headers.get("Sec-Fetch-Site", "none") in ("none", "same-origin")
            and (origin == f"http://{host}" or (origin is None and self.command == "GET"))
        )

    def _get(self, parts: list[str]) -> Answer:
        desk = self.server.desk
        if parts in ([""], [INDEX]):
            return HTTPStatus.OK, HTML, desk.index()
        if parts in ([SUMMARY], [LESIONS]):
            return _file(desk.output.root / parts[0])
        if len(parts) != 2 or parts[1] not in GROUPS["report"] or not (record := desk.record(parts[0])):
            return NOT_FOUND
        return (HTTPStatus.OK, HTML, desk.page(record)) if parts[1] == REPORT else _file(record.folder / parts[1])

    def _post(self, parts: list[str]) -> Answer:
        length = self.headers.get("Content-Length", "")
        try:
            request = dict(json.loads(self.rfile.read(int(length)))) if 0 <= int(length) <= MAX_REQUEST_BYTES else None
        except (TypeError, ValueError):
            request = None
        if request is None:
            return HTTPStatus.BAD_REQUEST, TEXT, b"A decision is a small JSON object."
        if parts[1:] != [REPORT] or not (record := self.server.desk.record(parts[0])):
            return NOT_FOUND
        self.server.desk.decide(record, request)
        return HTTPStatus.OK, TEXT, b"Saved."


def _file(path: Path) -> Answer:
    return (HTTPStatus.OK, guess_type(path.name)[0] or TEXT, path.read_bytes()) if path.is_file() else NOT_FOUND
