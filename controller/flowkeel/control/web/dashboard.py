"""Serves the dashboard's files. They hold no data: the page asks /api/v1, with the token that it is given."""

from importlib.resources import files

from flask import Response

from flowkeel.control.web.routing import Routes
from flowkeel.errors import NotFoundError

# Not from `mimetypes`, which follows the machine's settings. A browser runs no module of another type.
_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}


def add_dashboard(routes: Routes) -> None:
    # Read now, so that an upgrade on disk does not give a running controller a page that is too new for it.
    contents = {
        file.name: (file.read_bytes(), _TYPES[suffix])
        for file in (files(__package__) / "static").iterdir()
        if (suffix := file.name.rpartition(".")[2]) in _TYPES
    }

    @routes.add("GET", "/static/<name>", "nothing", hidden=True)
    def dashboard_file(name: str) -> Response:
        if name not in contents:
            raise NotFoundError("the dashboard has no such file")
        content, kind = contents[name]
        return Response(content, mimetype=kind)

    @routes.add("GET", "/", "nothing", hidden=True)
    def dashboard() -> Response:
        content, kind = contents["index.html"]
        return Response(content, mimetype=kind)
