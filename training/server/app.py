"""The server's routes, and the refusals that need no model."""

import functools
import gzip
import hmac
import io
import json
import time
import zlib
from collections.abc import Awaitable, Callable
from typing import Any

import prometheus_client
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from pipeline_runtime.errors import HeadraceError
from training.server import descriptions, metrics
from training.server.batching import Batcher, OtherVersion
from training.server.limits import EXPLAINING_REQUESTS, Limits
from training.server.versions import Follower, Version

Handler = Callable[[Request], Awaitable[Response]]

_JSON = "application/json"
_LABELS = ("stable", "live")  # that the served version has, for clients of TensorFlow Serving


def _json(document: Any, status: int = 200, headers: Any = None) -> Response:
    return Response(json.dumps(document), status, headers, _JSON)


async def _refusal(request: Request, error: Any) -> Response:
    if request.method == "POST":
        metrics.REQUESTS.labels(error.status_code).inc()
    return _json({"error": error.detail}, error.status_code, error.headers)


def _busy(why: str) -> HTTPException:
    return HTTPException(503, why, {"Retry-After": "1"})


def _unpacked(body: bytes, encoding: str, most: int) -> bytes:
    """At most one byte more than `most`."""
    if encoding not in ("gzip", "x-gzip"):
        raise HTTPException(
            415, "Send the body as it is, or with gzip.", {"Accept-Encoding": "gzip"}
        )
    try:
        return gzip.GzipFile(fileobj=io.BytesIO(body)).read(most + 1)
    except (OSError, EOFError, zlib.error):
        raise HTTPException(400, "Content-Encoding says gzip, but the body is not.") from None


class _Routes:
    def __init__(
        self, name: str | None, follower: Follower, batcher: Batcher, limits: Limits, token: str
    ) -> None:
        self._name, self._follower, self._batcher = name, follower, batcher
        # On a thread of its own, so that no score waits for an explanation.
        self._explainer = Batcher(follower, None, explains=True)
        self._limits, self._token = limits, token.encode()
        self._waiting = self._held_bytes = self._explaining = 0
        self._answered = metrics.REQUESTS.labels(200)
        metrics.QUEUED.set_function(lambda: self._waiting)

    def guarded(self, handler: Handler) -> Handler:
        @functools.wraps(handler)
        async def checked(request: Request) -> Response:
            scheme, _, given = request.headers.get("authorization", "").partition(" ")
            is_right = hmac.compare_digest(given.strip().encode("latin-1"), self._token)
            if scheme.lower() != "bearer" or not is_right:
                raise HTTPException(
                    401,
                    "Send the server's token, as `Authorization: Bearer TOKEN`.",
                    {"WWW-Authenticate": "Bearer"},
                )
            return await handler(request)

        return checked if self._token else handler

    def _version(self, request: Request) -> Version:
        version, asked = self._follower.current, request.path_params
        if version is None:
            raise _busy("No model has been published yet.")
        name = self._name or version.card.name
        if asked.get("name", name) != name:
            raise HTTPException(404, f"This server has the model {name!r}, and no other.")
        if asked.get("version", version.number) != version.number:
            raise HTTPException(404, f"Only version {version.number} is served.")
        if asked.get("label", _LABELS[0]) not in _LABELS:
            raise HTTPException(404, f"The only labels are {' and '.join(_LABELS)}.")
        return version

    def _require_room(self, size: int, more: int) -> None:
        if size > (most := self._limits.body_bytes):
            raise HTTPException(
                413,
                f"The body is over {most / 2**20:g} MiB, which is the limit. Send fewer rows, or "
                "start the server with a higher --max-body.",
            )
        if self._waiting >= self._limits.queue or self._held_bytes + more > self._limits.held_bytes:
            raise _busy("The server's queue is full. Try again shortly.")

    async def predict(self, request: Request) -> Response:
        return await self._answer(request, self._batcher)

    async def explain(self, request: Request) -> Response:
        if self._explaining >= EXPLAINING_REQUESTS:
            raise _busy("Too many explanations are waiting. Try again shortly.")
        self._explaining += 1
        try:
            return await self._answer(request, self._explainer)
        finally:
            self._explaining -= 1

    async def _answer(self, request: Request, batcher: Batcher) -> Response:
        began, parts, size = time.perf_counter(), [], 0
        self._version(request)
        self._require_room(int(request.headers.get("content-length", 0)), 0)
        try:
            async for part in request.stream():
                self._require_room(size + len(part), len(part))
                parts.append(part)
                size, self._held_bytes = size + len(part), self._held_bytes + len(part)
            body, encoding = b"".join(parts), request.headers.get("content-encoding", "").lower()
            if encoding not in ("", "identity"):
                body = _unpacked(body, encoding, self._limits.body_bytes)
                self._require_room(len(body), len(body))
                size, self._held_bytes = size + len(body), self._held_bytes + len(body)
            answer = await self._score(batcher, body, request.path_params.get("version"))
        except ClientDisconnect:
            return Response(status_code=400)
        finally:
            self._held_bytes -= size
        self._answered.inc()
        metrics.SECONDS.observe(time.perf_counter() - began)
        return Response(answer, media_type=_JSON)

    async def _score(self, batcher: Batcher, body: bytes, version: int | None) -> bytes:
        self._waiting += 1
        try:
            return await batcher.score(body, version)
        except HeadraceError as error:
            raise HTTPException(
                404 if isinstance(error, OtherVersion) else 400, str(error)
            ) from None
        except Exception:
            raise HTTPException(500, "The model failed. The server's log says why.") from None
        finally:
            self._waiting -= 1

    async def status(self, request: Request) -> Response:
        version = self._version(request)
        fine = {"error_code": "OK", "error_message": ""}
        state = {"version": str(version.number), "state": "AVAILABLE", "status": fine}
        for_kserve = {"name": request.path_params["name"], "ready": True}
        return _json({"model_version_status": [state], "model": version.id, **for_kserve})

    async def metadata(self, request: Request) -> Response:
        version = self._version(request)
        name, number = request.path_params["name"], str(version.number)
        return _json(
            {
                "model_spec": {"name": name, "signature_name": "", "version": number},
                "metadata": {"signature_def": {"signature_def": version.signatures}},
            }
        )

    async def openapi(self, request: Request) -> Response:
        of = self._version(request)
        return _json(
            descriptions.openapi(
                of.card, of.read_options, of.keys, of.signatures, bool(self._token)
            )
        )

    async def prometheus(self, request: Request) -> Response:
        text = prometheus_client.generate_latest()
        return Response(text, media_type="text/plain; version=0.0.4")

    async def live(self, request: Request) -> Response:
        return _json({"live": True})

    async def ready(self, request: Request) -> Response:
        is_ready = self._follower.current is not None
        return _json({"ready": is_ready}, 200 if is_ready else 503)

    async def model_ready(self, request: Request) -> Response:
        """It needs no token, so it does not say which model is served."""
        try:
            self._version(request)
            status = 200
        except HTTPException as refusal:
            status = refusal.status_code
        return _json({"name": request.path_params["name"], "ready": status == 200}, status)

    async def unknown(self, request: Request) -> Response:
        name = self._name or self._version(request).card.name
        raise HTTPException(404, f"No such route. To score rows, POST /v1/models/{name}:predict.")


def build_app(
    name: str | None, follower: Follower, batcher: Batcher, limits: Limits, token: str
) -> Starlette:
    """Without `name`, the model's card gives it."""
    of = _Routes(name, follower, batcher, limits, token)
    ends = ("", "/versions/{version:int}", "/labels/{label}")
    models = [f"/v1/models/{{name}}{end}" for end in ends]
    routes = [
        *(Route(f"{path}:predict", of.guarded(of.predict), methods=["POST"]) for path in models),
        *(Route(f"{path}:explain", of.guarded(of.explain), methods=["POST"]) for path in models),
        *(Route(f"{path}/metadata", of.guarded(of.metadata)) for path in models),
        *(Route(path, of.guarded(of.status)) for path in models),
        Route("/v2/health/live", of.live),
        Route("/v2/health/ready", of.ready),
        *(Route(f"/v2/models/{{name}}{end}/ready", of.model_ready) for end in ends[:2]),
        Route("/metrics", of.guarded(of.prometheus)),
        Route("/openapi.json", of.guarded(of.openapi)),
        Route("/{rest:path}", of.guarded(of.unknown), methods=["GET", "POST"]),
    ]
    return Starlette(routes=routes, exception_handlers={HTTPException: _refusal})
