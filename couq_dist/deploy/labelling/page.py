"""The labelling page's server: on loopback, behind a token that lasts for one run."""

import asyncio
import secrets
import socket
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from http import HTTPStatus
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler
from pydantic import BaseModel, ValidationError

from couq_dist.data.names import DONT_KNOW, label_text
from couq_dist.deploy.labelling.conclusion import Conclusion
from couq_dist.deploy.labelling.doubts import doubt_about
from couq_dist.deploy.labelling.interview import Interview
from couq_dist.deploy.labelling.session import Session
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
_MORE_QUESTIONS = 5
_OTHER_RUN = "This address is not that of the current run. Open the one that couq adapt printed."


class _Move(BaseModel):
    turn: int  # of the state that the page showed, so that a stale tab changes nothing
    rows: list[int] = []
    name: str | None = None
    confirmed: bool = False


def _listen(port: int) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise UserError(f"Cannot use port {port}: {error.strerror}. Choose another.") from None


class Page:
    """Takes a person's answers until they accept a result, which it gives to `save`."""

    def __init__(
        self, interview: Interview, pool: Pool, save: Callable[[Conclusion], Adapted]
    ) -> None:
        self._session = session = Session(interview, pool)
        self._view = View(session)
        self._save = save
        self._moves: dict[str, Callable[[_Move], web.Response]] = {
            "answer": self._answer,
            "undo": lambda _: self._step(session.can_undo, session.undo),
            "redo": lambda _: self._step(session.can_redo, session.redo),
            "more": lambda _: self._step(True, partial(session.ask_more, _MORE_QUESTIONS)),
            "suggestions": self._suggestions,
            "result": lambda _: web.json_response(self._view.result()),
            "finish": self._finish,
        }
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
        app.router.add_get("/{token}/run", partial(self._show, self._view.run))
        app.router.add_get("/{token}/state", partial(self._show, self._view.state))
        app.router.add_get("/{token}/upcoming", partial(self._show, self._view.upcoming))
        app.router.add_get("/{token}/images/{name}", self._image)
        app.router.add_get(r"/{token}/{file:([a-z]+\.(js|css))?}", self._file)
        app.router.add_post(f"/{{token}}/{{move:{'|'.join(self._moves)}}}", self._move)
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
            raise web.HTTPForbidden(text=_OTHER_RUN)
        response = await handler(request)
        response.headers.update(_HEADERS)
        response.headers.setdefault("Cache-Control", "no-store")
        return response

    async def _file(self, request: web.Request) -> web.Response:
        file = _FILES / (request.match_info["file"] or "page.html")
        if not file.is_file():
            raise web.HTTPNotFound()
        return web.Response(text=file.read_text("utf-8"), content_type=_TYPES[file.suffix])

    async def _image(self, request: web.Request) -> web.Response:
        name, large = request.match_info["name"], "large" in request.query
        jpeg = await asyncio.to_thread(self._view.pictures.load, name, large)
        if jpeg is None:
            raise web.HTTPNotFound()
        return web.Response(
            body=jpeg, content_type="image/jpeg", headers={"Cache-Control": "private, max-age=3600"}
        )

    async def _show(self, part: Callable[[], object], request: web.Request) -> web.Response:
        return await self._in_turn(lambda: web.json_response(part()))

    async def _move(self, request: web.Request) -> web.Response:
        try:
            move = _Move.model_validate_json(await request.read())
        except ValidationError as error:
            raise web.HTTPBadRequest(text=str(error)) from None

        def apply() -> web.Response:
            is_stale = move.turn != self._session.turn or self._outcome.done()
            if is_stale or not self._view.shown.issuperset(move.rows):
                return self._current(HTTPStatus.CONFLICT)
            return self._moves[request.match_info["move"]](move)

        response = await self._in_turn(apply)
        if self._outcome.done():
            self._ended.set()
        return response

    def _current(self, status: int = HTTPStatus.OK) -> web.Response:
        return web.json_response(self._view.state(), status=status)

    def _answer(self, move: _Move) -> web.Response:
        if not move.rows:
            return self._current(HTTPStatus.CONFLICT)
        name, interview = label_text(move.name), self._session.interview
        name = None if name == DONT_KNOW else name
        if name and name not in interview.classes and not move.confirmed:
            # A class that these rows alone make up is being renamed, and is no rival.
            rows = set(move.rows)
            staying = (label for row, label in interview.labels.items() if row not in rows)
            if doubt := doubt_about(name, dict.fromkeys([*interview.model.classes, *staying])):
                return web.json_response({"doubt": doubt._asdict()})
        self._session.answer(move.rows, name)
        return self._current()

    def _step(self, is_possible: bool, step: Callable[[], None]) -> web.Response:
        if not is_possible:
            return self._current(HTTPStatus.CONFLICT)
        step()
        return self._current()

    def _suggestions(self, move: _Move) -> web.Response:
        return web.json_response(self._view.probabilities(move.rows) if move.rows else [])

    def _finish(self, move: _Move) -> web.Response:
        """Save the very result that the page showed."""
        if (conclusion := self._session.conclusion) is None:
            return self._current(HTTPStatus.CONFLICT)
        self._outcome.set_result(summary := self._save(conclusion))
        return web.json_response({"summary": summary.contact_sheet.read_text("utf-8")})

    async def _in_turn(self, work: Callable[[], web.Response]) -> web.Response:
        """A failure here, such as a full disk, ends the run: the journal has the true state."""
        try:
            return await asyncio.wrap_future(self._learner_thread.submit(work))
        except Exception as error:
            if not self._outcome.done():
                self._outcome.set_exception(error)
            self._ended.set()
            raise web.HTTPInternalServerError(text=f"couq has stopped: {error}") from None
