"""The server: the page, the uploads, and the files of runs."""

import asyncio
import os
import secrets
import socket
import tempfile
import webbrowser
import zipfile
from contextlib import suppress
from pathlib import Path

import uvicorn
from starlette.applications import Starlette
from starlette.background import BackgroundTask
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import FileResponse, PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.types import ASGIApp

from twoviews.app.desk import Desk
from twoviews.app.guard import Guard
from twoviews.app.page import page_of
from twoviews.app.workspace import Workspace
from twoviews.core.errors import InputError
from twoviews.core.progress import note, quietly

LOOPBACK = "127.0.0.1"
# A run may have come from anybody, so its files are kept apart from the page, and can load nothing.
_SANDBOX = (
    "sandbox allow-scripts; default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'unsafe-inline'"
)


def serve(folder: Path, port: int | None = None, browser: bool = True) -> None:
    """Print the app's address, and answer there until Ctrl+C. Without a `port`, the system picks a free one."""
    try:
        listener = socket.create_server((LOOPBACK, port or 0))
    except OSError as error:
        raise InputError(f"Port {port} cannot be used ({error.strerror}). Choose another --port.") from error
    desk = Desk(Workspace(folder))
    token, port = secrets.token_urlsafe(24), listener.getsockname()[1]
    app = Guard(_routes(desk, token), token, port)
    config = uvicorn.Config(app, log_level="error", lifespan="off", proxy_headers=False, timeout_graceful_shutdown=2)

    address = f"http://{LOOPBACK}:{port}/{token}/"
    print(address, flush=True)
    note(f"Open that address in a browser. Files and runs are kept in {desk.workspace.folder}. Ctrl+C stops the app.")
    if browser:
        webbrowser.open(address)

    async def answer() -> None:
        try:
            await uvicorn.Server(config).serve([listener])
        finally:
            desk.close()

    with suppress(KeyboardInterrupt), quietly():
        asyncio.run(answer())


def _routes(desk: Desk, token: str) -> ASGIApp:
    workspace = desk.workspace

    async def upload(request: Request) -> Response:
        """Answers with the path at which the file is kept, or with the reason why it is not."""
        try:
            with workspace.arrival() as arrived:
                with arrived.open("wb") as file:
                    async for chunk in request.stream():
                        file.write(chunk)
                kept = await run_in_threadpool(workspace.keep, arrived, request.query_params.get("name", ""))
        except (OSError, ClientDisconnect) as error:
            return PlainTextResponse(f"The file could not be kept in {workspace.folder}: {error}", 500)
        return PlainTextResponse(kept)

    def files_of(request: Request) -> dict[str, Path]:
        if not (files := workspace.files_of(request.path_params["run"])):
            raise HTTPException(404, "There is no such run.")
        return files

    def one_file(request: Request) -> Response:
        if (path := files_of(request).get(request.path_params["file"])) is None:
            raise HTTPException(404, "The run has no such file.")
        return FileResponse(path, headers={"Content-Security-Policy": _SANDBOX})

    def whole_run(request: Request) -> Response:
        files, run = files_of(request), request.path_params["run"]
        handle, archive = tempfile.mkstemp(".zip")
        with open(handle, "wb") as file, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as packed:
            for name, path in files.items():
                packed.write(path, f"{run}/{name}")
        return FileResponse(archive, filename=f"{run}.zip", background=BackgroundTask(os.unlink, archive))

    def plot(request: Request) -> Response:
        if desk.result is None or (drawn := desk.result.plots.get(request.path_params["plot"])) is None:
            raise HTTPException(404, "There is no such plot.")
        return Response(drawn.svg, headers={"Content-Security-Policy": _SANDBOX}, media_type="image/svg+xml")

    routes = [
        Route("/plots/{plot}.svg", plot),
        Route("/upload", upload, methods=["POST"]),
        Route("/runs/{run}.zip", whole_run),
        Route("/runs/{run}/{file:path}", one_file),
        Mount("/", page_of(desk)),
    ]
    return Starlette(routes=[Mount(f"/{token}", routes=routes)])
