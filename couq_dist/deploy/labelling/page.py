"""The labelling page's server: on loopback, behind a token that lasts for one run."""

import asyncio
import secrets
import socket
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler
from pydantic import BaseModel, ValidationError

from couq_dist.data.samples import label_text
from couq_dist.deploy.labelling.interview import Interview
from couq_dist.deploy.labelling.names import DONT_KNOW, near_duplicates
from couq_dist.deploy.labelling.summary import Adapted
from couq_dist.deploy.labelling.view import View
from couq_dist.deploy.pool import Pool
from couq_dist.errors import UserError

_FILES = Path(__file__).with_name("web")
_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css"}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; "
    "style-src 'self' 'unsafe-inline'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


class _Move(BaseModel):
    turn: int  # of the state that the page showed, so that a stale tab answers nothing
    row: int
    name: str | None = None
    confirmed: bool = False


def _listen(port: int) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise UserError(f"Cannot use port {port}: {error.strerror}. Choose another.") from None


class Page:
    """Takes a person's answers until they press Finish, and then calls `finish`."""

    def __init__(self, interview: Interview, pool: Pool, finish: Callable[[], Adapted]) -> None:
        self._interview = interview
        self._finish = finish
        self._view = View(interview, pool)
        self._token = secrets.token_urlsafe(16)
        self._learner_thread = ThreadPoolExecutor(1)  # one move at a time, in order
        self._ended = threading.Event()
        self._outcome: Future[Adapted] = Future()

    def serve(self, port: int, announce: Callable[[str], None]) -> Adapted:
        # In a thread of its own, because a notebook's main thread already runs an event loop.
        with _listen(port) as listener, self._learner_thread, ThreadPoolExecutor(1) as server:
            announce(f"http://127.0.0.1:{listener.getsockname()[1]}/{self._token}/")
            try:
                server.submit(asyncio.run, self._serve(listener)).result()
            finally:
                self._ended.set()
        return self._outcome.result()

    async def _serve(self, listener: socket.socket) -> None:
        app = web.Application(middlewares=[self._guard])
        app.router.add_get("/{token}/state", self._state)
        app.router.add_get("/{token}/images/{name}", self._image)
        app.router.add_get(r"/{token}/{file:(page\.js|page\.css|theme\.css)?}", self._file)
        app.router.add_post("/{token}/{action:answer|undo}", self._move)
        app.router.add_post("/{token}/finish", self._summary)
        runner = web.AppRunner(app, access_log=None)
        await runner.setup()
        try:
            await web.SockSite(runner, listener).start()
            await asyncio.to_thread(self._ended.wait)
        finally:
            await runner.cleanup()

    @web.middleware
    async def _guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        token = request.raw_path.split("/")[1]
        if not (token.isascii() and secrets.compare_digest(token, self._token)):
            raise web.HTTPForbidden(text="Open the link that `couq adapt` printed for this run.")
        response = await handler(request)
        response.headers.update(_HEADERS)
        response.headers.setdefault("Cache-Control", "no-store")
        return response

    async def _file(self, request: web.Request) -> web.Response:
        file = _FILES / (request.match_info["file"] or "page.html")
        return web.Response(text=file.read_text("utf-8"), content_type=_TYPES[file.suffix])

    async def _image(self, request: web.Request) -> web.Response:
        load = self._view.images.get(request.match_info["name"])
        jpeg = await asyncio.to_thread(load) if load else None
        if jpeg is None:
            raise web.HTTPNotFound()
        return web.Response(
            body=jpeg, content_type="image/jpeg", headers={"Cache-Control": "private, max-age=3600"}
        )

    async def _state(self, request: web.Request) -> web.Response:
        return await self._in_turn(lambda: web.json_response(self._view.state))

    async def _move(self, request: web.Request) -> web.Response:
        try:
            move = _Move.model_validate_json(await request.read())
        except ValidationError as error:
            raise web.HTTPBadRequest(text=str(error)) from None
        response = await self._in_turn(lambda: self._apply(request.match_info["action"], move))
        asyncio.get_running_loop().run_in_executor(None, self._view.prepare_next)
        return response

    def _apply(self, action: str, move: _Move) -> web.Response:
        interview = self._interview
        possible = interview.transcript.answers if action == "undo" else interview.questions
        if move.turn != self._view.state["turn"] or move.row not in possible:
            return web.json_response(self._view.state, status=409)
        if action == "undo":
            interview.undo(move.row)
        else:
            name = label_text(move.name)
            is_new = name not in interview.classes and not move.confirmed
            if name and is_new and (similar := near_duplicates(name, interview.classes)):
                return web.json_response({"similar": similar[:3]})
            interview.answer({move.row: None if name == DONT_KNOW else name})
        self._view.update()
        return web.json_response(self._view.state)

    async def _summary(self, request: web.Request) -> web.Response:
        def finish_once() -> web.Response:
            if not self._outcome.done():
                self._outcome.set_result(self._finish())
            page = self._outcome.result().contact_sheet.read_text("utf-8")
            return web.Response(text=page, content_type="text/html")

        response = await self._in_turn(finish_once)
        self._ended.set()
        return response

    async def _in_turn(self, work: Callable[[], web.Response]) -> web.Response:
        """A failure here, such as a full disk, ends the run: the journal has the true state."""
        try:
            return await asyncio.wrap_future(self._learner_thread.submit(work))
        except Exception as error:
            if not self._outcome.done():
                self._outcome.set_exception(error)
            self._ended.set()
            raise web.HTTPInternalServerError(text=f"couq has stopped: {error}") from None
