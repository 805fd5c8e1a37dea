"""Finds the gateway as the command line does, and sends it one call."""

import json
import os
import sys
from contextlib import closing
from dataclasses import dataclass, field
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

from .errors import NoReply, Refusal

# This is longer than a gateway ever takes to answer.
TIMEOUT_SECONDS = 45


@dataclass(frozen=True)
class Connection:
    url: str
    api_key: str = field(repr=False)

    def post(self, tool: str, arguments: dict[str, Any]) -> dict[str, Any]:
        """Follows no redirect and uses no proxy, so the key goes to this address alone."""
        body = json.dumps(arguments, allow_nan=False, default=os.fspath).encode()
        headers = {"authorization": f"Bearer {self.api_key}", "content-type": "application/json"}
        address = urlsplit(self.url)
        protocol = HTTPSConnection if address.scheme == "https" else HTTPConnection
        with closing(protocol(address.netloc, timeout=TIMEOUT_SECONDS)) as http:
            try:
                http.connect()
            except OSError as error:
                raise self._no_reply(str(error), may_have_arrived=False) from error
            try:
                http.request("POST", f"{address.path}/v1/tools/{quote(tool, safe='')}", body, headers)
                response = http.getresponse()
                reply = json.loads(response.read())
            except (OSError, HTTPException, ValueError) as error:
                raise self._no_reply(type(error).__name__, may_have_arrived=True) from error

        match response.status, reply:
            case 200, dict(result):
                return result
            case _, {"error": {"code": str(code), "message": str(message), "details": dict(details)}}:
                raise Refusal(code, message, details)
        raise self._no_reply(f"HTTP {response.status}", may_have_arrived=True)

    def _no_reply(self, cause: str, *, may_have_arrived: bool) -> NoReply:
        advice = "The call may have taken effect." if may_have_arrived else "Start one, or check MERV_URL."
        message = f"No gateway answered at {self.url} ({cause}). {advice}"
        return NoReply("unavailable", message, {"may_have_arrived": may_have_arrived})


def read_variable(name: str) -> str:
    return os.environ.get(name, "").strip()


def find_connection(url: str | None, api_key: str | None) -> Connection:
    """What is not given comes from MERV_URL and MERV_API_KEY, or else from the file that `dev` writes."""
    url = (url or read_variable("MERV_URL")).strip().rstrip("/")
    api_key = (api_key or read_variable("MERV_API_KEY")).strip()
    file = find_data_dir() / "connection.json"
    if not (url and api_key) and file.exists():
        saved = json.loads(file.read_text(encoding="utf-8"))
        url = url or saved["url"]
        # The file's key is never sent to any address but the file's own.
        if url == saved["url"]:
            api_key = api_key or saved["api_key"]

    if not url:
        raise ValueError(f"There is no {file}. Start the service, or set MERV_URL and MERV_API_KEY.")
    if not url.lower().startswith(("http://", "https://")):
        raise ValueError("The gateway's address must start with http:// or https://.")
    if not api_key:
        raise ValueError(f"There is no key for {url}. Set MERV_API_KEY, or pass api_key.")
    if not (api_key.isascii() and api_key.isprintable()):
        raise ValueError("The key must be one line of plain text.")
    return Connection(url, api_key)


def find_data_dir() -> Path:
    if chosen := read_variable("MERV_DATA_DIR"):
        return Path(chosen)
    if sys.platform == "darwin":
        return Path.home() / "Library/Application Support/merv-sandboxes"
    return Path(read_variable("XDG_DATA_HOME") or Path.home() / ".local/share") / "merv-sandboxes"
