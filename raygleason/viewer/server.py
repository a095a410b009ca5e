"""The viewer's server. It listens on loopback alone, and every address begins with a random token."""

import html
import secrets
import socket
import threading
from importlib.resources import files
from typing import Any, Self

import flask
from werkzeug.serving import WSGIRequestHandler, make_server
from xstatic.pkg import leaflet

from raygleason.messages.errors import InputError, RaygleasonError
from raygleason.reporting.caveats import caveats
from raygleason.reporting.page import render
from raygleason.reporting.tables import slide_table
from raygleason.viewer.slides import RunSlides, ViewedSlide

LOOPBACK = "127.0.0.1"
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; base-uri 'none'; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    # Slides can identify a patient, so none is left in the browser's cache on disk.
    "Cache-Control": "no-store",
}
SHARED = files("raygleason.reporting") / "templates"
ASSETS = {name: f"{leaflet.BASE_DIR}/{name}" for name in ("leaflet.js", "leaflet.css")}
ASSETS |= {name: str(SHARED / name) for name in ("base.css", "slide-list.js")}
ASSETS |= {file.name: str(file) for file in (files(__package__) / "static").iterdir()}


def create_app(slides: RunSlides, token: str) -> flask.Flask:
    """A request names a slide by its number and a file by its key, so no path of its own reaches the disk.

    The token is in the path and not in a cookie, which a browser would also send to every other port on this host.
    """
    app, run = flask.Flask(__name__, static_folder=None), slides.run
    routes, table = flask.Blueprint("viewer", __name__, url_prefix=f"/{token}"), slide_table(run)

    @app.before_request
    def require_token() -> None:
        if not secrets.compare_digest(flask.request.path.split("/")[1].encode(), token.encode()):
            flask.abort(403, "Open the whole address that raygleason view printed.")

    @app.after_request
    def protect(response: flask.Response) -> flask.Response:
        response.headers.update(HEADERS)
        return response

    @app.errorhandler(RaygleasonError)
    def explain(error: RaygleasonError) -> flask.Response:
        return flask.Response(str(error), 500, mimetype="text/plain")

    def slide(number: int) -> ViewedSlide:
        return slides[number] if number < len(slides) else flask.abort(404)

    @routes.get("/")
    def page() -> str:
        return render("viewer.html", run=run, caveats=list(caveats(run)))

    @routes.get("/assets/<name>")
    def asset(name: str) -> flask.Response:
        return flask.send_file(ASSETS.get(name) or flask.abort(404))

    @routes.get("/slides.json")
    def slide_list() -> dict[str, Any]:
        return table

    @routes.get("/slides/<int:number>.json")
    def description(number: int) -> dict[str, Any]:
        return slide(number).description()

    @routes.get("/slides/<int:number>/mask.jpg")
    def mask(number: int) -> flask.Response:
        path = number < len(slides) and table["rows"][number]["pictures"].get("mask")
        file = (run.folder.root / (path or flask.abort(404))).resolved()
        if not file.uri.startswith(f"{run.folder.root.resolved()}/"):
            flask.abort(404)
        return flask.Response(file.read(), mimetype="image/jpeg")

    @routes.get("/slides/<int:number>/<int:depth>/<int:column>/<int:row>.jpg")
    def tile(number: int, depth: int, column: int, row: int) -> flask.Response:
        if not (tiles := slide(number).tiles) or not tiles.has(depth, column, row):
            flask.abort(404)
        return flask.Response(tiles.jpeg(depth, column, row), mimetype="image/jpeg")

    app.register_blueprint(routes)
    return app


class _Unlogged(WSGIRequestHandler):
    def log_request(self, *_: Any) -> None:
        """Each line would hold the token."""


class Viewer:
    """It serves from a thread of its own until it is closed."""

    def __init__(self, slides: RunSlides, port: int) -> None:
        token = secrets.token_urlsafe(24)
        app = create_app(slides, token)
        try:
            with socket.create_server((LOOPBACK, port)) as listener:
                self._server = make_server(LOOPBACK, port, app, True, request_handler=_Unlogged, fd=listener.fileno())
                self.port: int = listener.getsockname()[1]
        except (OSError, OverflowError) as error:
            raise InputError(
                f"Cannot listen on port {port} ({error}). Choose another --port, or leave it out."
            ) from error
        self.url = f"http://{LOOPBACK}:{self.port}/{token}/"
        self._thread = threading.Thread(target=self._server.serve_forever, args=(0.1,), daemon=True)
        self._thread.start()

    def wait(self) -> None:
        self._thread.join()

    def close(self) -> None:
        self._server.shutdown()
        self.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Viewer at {self.url}>"

    def _repr_html_(self) -> str:
        return f'<a href="{html.escape(self.url)}" target="_blank" rel="noreferrer">Open the viewer</a>'
