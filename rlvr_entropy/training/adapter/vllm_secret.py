"""The secret between a job's trainer and its vLLM server. It travels in the environment and in a header.

vLLM's own `--api-key` leaves open the routes that replace the weights, and TRL's client can send no key.
"""

import hmac
import os
import re
from typing import Any
from urllib.parse import urlsplit

from rlvr_entropy.errors import InputError

VARIABLE = "RLVR_VLLM_SECRET"  # not VLLM_..., since vLLM reports those variables


def read_secret() -> str | None:
    secret = os.environ.get(VARIABLE)
    if secret and not re.fullmatch(r"[!-~]{16,}", secret):
        raise InputError(
            f"{VARIABLE} needs 16 or more ASCII characters and no space: try `openssl rand -hex 32`"
        )
    return secret or None


class RequireSecret:
    """ASGI middleware for the server. It covers every route."""

    def __init__(self, app: Any) -> None:
        self.app, self._expected = app, f"Bearer {os.environ[VARIABLE]}".encode()

    async def __call__(self, scope: dict[str, Any], receive: Any, send: Any) -> None:
        given = dict(scope.get("headers", ())).get(b"authorization", b"")
        if scope["type"] == "lifespan" or hmac.compare_digest(given, self._expected):
            await self.app(scope, receive, send)
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close"})
        else:
            await send({"type": "http.response.start", "status": 401})
            await send({"type": "http.response.body", "body": f"This server needs its {VARIABLE}.".encode()})


def send_secret_to(url: str) -> None:
    """Add the secret to this process's requests to the server at `url`, and to no others.

    TRL and vLLM make their own sessions, some for a single request, so no one session can be set up for it.
    """
    if (secret := read_secret()) is None:
        return
    import requests  # vLLM brings it

    prepare, server = requests.Session.prepare_request, _origin(url)

    def prepare_request(self: Any, request: Any) -> Any:
        prepared = prepare(self, request)
        if _origin(str(prepared.url)) == server:
            prepared.headers["Authorization"] = f"Bearer {secret}"
        return prepared

    requests.Session.prepare_request = prepare_request  # type: ignore[method-assign]


def _origin(url: str) -> tuple[Any, ...]:
    parts = urlsplit(url)
    return parts.scheme, parts.hostname, parts.port
