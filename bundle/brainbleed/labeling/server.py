"""Starts MONAI Label's server with our app."""

import contextlib
import ipaddress
import os
import signal
import socket
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import psutil
import uvicorn
from fastapi import Request, Response
from fastapi.responses import JSONResponse, RedirectResponse
from monailabel.config import settings

from brainbleed.errors import InputError

MAIN_PY = "from brainbleed.labeling.app import BrainbleedApp  # noqa: F401\n"


def serve(studies: str, app_dir: Path, host: str, port: int) -> None:
    """Runs until SIGINT or SIGTERM, and then ends any training too."""
    if not studies.startswith(("http://", "https://")):
        if not Path(studies).is_dir():
            raise InputError(f"{studies}: no such folder; --studies takes a folder of NIfTI or NRRD files, or a URL")
        studies = str(Path(studies).resolve())
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        raise InputError(f"cannot listen on {host}:{port} ({error}); choose another --port") from None
    _create_app_folder(app_dir)
    chosen = {
        "APP_DIR": str(app_dir.resolve()),
        "STUDIES": studies,
        "SESSION_PATH": str(app_dir.resolve() / "sessions"),
    }
    for name, value in chosen.items():
        # Training and batch inference are new processes, which read the environment.
        setattr(settings, f"MONAI_LABEL_{name}", value)
        os.environ[f"MONAI_LABEL_{name}"] = value
    os.environ.setdefault("PYTHONPATH", "")  # MONAI Label fails to start them without it.
    server = _Server(uvicorn.Config(_web_app(host), log_level="warning", timeout_graceful_shutdown=2))
    # uvicorn raises the signal again when it has stopped, and threads that are still at work must not hold us up.
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
    signal.signal(signal.SIGINT, lambda *_: os._exit(130))
    print(f"MONAI Label is at http://{host}:{listener.getsockname()[1]}", flush=True)
    server.run([listener])
    if not server.started:
        raise InputError(f"{studies}: MONAI Label could not start; its error is above")


class _Server(uvicorn.Server):
    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        for child in psutil.Process().children(recursive=True):
            with contextlib.suppress(psutil.NoSuchProcess):
                child.kill()
        await super().shutdown(sockets)


def _create_app_folder(app_dir: Path) -> None:
    main = app_dir / "main.py"
    if main.exists() and "brainbleed" not in main.read_text(errors="replace"):
        raise InputError(f"{app_dir}: it holds another app's main.py; choose another --app-dir")
    (app_dir / "logs").mkdir(parents=True, exist_ok=True)
    if not main.exists():
        main.write_text(MAIN_PY)


def _web_app(host: str) -> Any:
    from monailabel.app import app
    from monailabel.interfaces.exception import MONAILabelException

    # MONAI Label's pages about its API load scripts from other hosts.
    app.router.routes[:] = [route for route in app.router.routes if getattr(route, "path", "") not in ("/", "/docs")]
    app.add_api_route("/", lambda: RedirectResponse("info/"), include_in_schema=False)
    app.add_exception_handler(InputError, lambda _, error: JSONResponse({"detail": str(error)}, 400))
    app.add_exception_handler(MONAILabelException, lambda _, error: JSONResponse({"detail": error.msg}, 400))
    trusted_origins = {str(origin).rstrip("/") for origin in settings.MONAI_LABEL_CORS_ORIGINS}

    @app.middleware("http")
    async def refuse_other_sites(request: Request, proceed: Callable[[Request], Awaitable[Response]]) -> Response:
        """There is no login, so without this any page open in the user's browser could read the scans."""
        origin = request.headers.get("origin")
        is_foreign = origin and origin not in trusted_origins and urlsplit(origin).netloc != request.headers.get("host")
        if is_foreign or (_is_loopback(host) and not _is_loopback(request.url.hostname or "")):
            return JSONResponse({"detail": "Requests from other sites are refused."}, 403)
        return await proceed(request)

    return app


def _is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
