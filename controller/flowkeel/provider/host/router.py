"""One Click router that a daemon keeps running, and changes without losing its state."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from flowkeel.errors import FlowkeelError, UnavailableError
from flowkeel.hosts import GRAPH_FILE, find_host, replace_file
from flowkeel.install.session import Session
from flowkeel.outsourcing.daemon import Children

_PATIENCE = 10.0
_SOCKET = "control"


class Router:
    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._children = Children(ExitStack())
        self._graph: str | None = None

    def is_running(self) -> bool:
        return self._graph is not None and not self._children.has_ended()

    def keep(self, graph: str) -> None:
        """Starts it, or hot-swaps."""
        if not self.is_running():
            self.close()
            self._directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            replace_file(self._directory / GRAPH_FILE, graph.encode())
            (self._directory / _SOCKET).unlink(missing_ok=True)
            command = [str(find_host().program), "-R", "-u", _SOCKET, "-f", GRAPH_FILE]
            self._children.start("the router", command, self._answers, directory=self._directory)
            self._graph = graph
        elif graph != self._graph:
            self.change("hotconfig", graph, graph)

    def change(self, handler: str, text: str, graph: str) -> None:
        """`graph` is what runs afterwards."""
        with self._session() as session:
            if not (reply := session.write(handler, text)).ok:
                raise FlowkeelError(
                    f"the router refused its new configuration: {' '.join(reply.messages) or reply}"
                )
        replace_file(self._directory / GRAPH_FILE, graph.encode())
        self._graph = graph

    def read(self, *handlers: str) -> list[str]:
        with self._session() as session:
            return [session.read(handler).decode() for handler in handlers]

    def drops(self, *elements: str) -> dict[str, int]:
        counts: dict[str, int] = {}
        for reason, count in map(
            str.split, "".join(self.read(*(f"{each}.drops" for each in elements))).splitlines()
        ):
            counts[reason] = counts.get(reason, 0) + int(count)
        return counts

    def close(self) -> None:
        self._children.undo.close()
        self._children, self._graph = Children(ExitStack()), None

    def _answers(self) -> bool:
        with suppress(UnavailableError), self._session():
            return True
        return False

    @contextmanager
    def _session(self) -> Iterator[Session]:
        try:
            with Session(self._directory / _SOCKET, _PATIENCE) as session:
                session.greet()
                yield session
        except OSError as error:
            raise UnavailableError(f"the router does not answer: {error}") from None
