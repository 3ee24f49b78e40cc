"""Only the user's own page may talk to the app.

Other users of the machine lack the token, which begins every path. A cookie would also go to every other server on
this machine. Other sites in the user's browser have another Origin, or else another Host.
"""

import secrets

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MOST_BYTES = 2 * 10**9  # of one upload
TOO_LARGE = f"The app takes files of up to {MOST_BYTES // 10**9} GB. The command line reads larger ones."
_HEADERS = {"Referrer-Policy": "same-origin", "X-Content-Type-Options": "nosniff", "Cache-Control": "no-store"}


class Guard:
    """Wraps the app, and refuses a request or a websocket before any of its body is read."""

    def __init__(self, app: ASGIApp, token: str, port: int) -> None:
        self._app, self._token = app, token
        self._hosts = [f"127.0.0.1:{port}", f"localhost:{port}"]
        sockets = " ".join(f"ws://{host}" for host in self._hosts)
        # No inline script runs. Shiny has one, which only turns on its spinners.
        self._policy = (
            f"default-src 'self'; connect-src 'self' {sockets}; img-src 'self' data:; "
            "style-src 'self' 'unsafe-inline'; base-uri 'none'; form-action 'none'; frame-ancestors 'self'"
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                headers.setdefault("Content-Security-Policy", self._policy)
            await send(message)

        refusal = self._refusal(scope)
        if refusal is None:
            await self._app(scope, receive, with_headers)
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close"})
        else:
            status, reason = refusal
            await PlainTextResponse(reason, status, {"Connection": "close"})(scope, receive, with_headers)

    def _refusal(self, scope: Scope) -> tuple[int, str] | None:
        """The status and the reason."""
        headers = Headers(scope=scope)
        host, origin = headers.get("host"), headers.get("origin")
        if host not in self._hosts:
            return 403, "The app answers only at the address that `twoviews app` printed."
        if origin not in (None, f"http://{host}"):
            return 403, "The app answers only its own page."
        token = scope["path"].removeprefix("/").partition("/")[0]
        if not secrets.compare_digest(token.encode(errors="replace"), self._token.encode()):
            return 403, "Open the whole address that `twoviews app` printed. It is new each time the app starts."
        if "transfer-encoding" in headers:
            return 411, "An upload must say how long it is."
        if int(headers.get("content-length", 0)) > MOST_BYTES:
            return 413, TOO_LARGE
        return None
