"""The part of a router's configuration that changes while it runs, as its agent keeps it on disk."""

import asyncio
import base64
import json
import shutil
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path

from flowkeel.agent.control_socket import ControlSocket
from flowkeel.errors import FlowkeelError, NotFoundError
from flowkeel.hosts import GRAPH_FILE, ClickHost, replace_file, stage_files
from flowkeel.wire import Message

UNSETTLED = "unsettled"
"""In place of a label while a change is under way, or was cut short. No controller wants it."""

_FILE = "configuration.json"
_TRIAL_FILE = "trial.click"
_TRIAL_TIMEOUT = 50


class Configuration:
    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._turn = asyncio.Lock()
        saved = json.loads((directory / _FILE).read_text()) if (directory / _FILE).exists() else {}
        self.label: str | None = saved.get("label")
        """The controller's name for what both the router and its graph file have."""
        self._elements: dict[str, str] = saved.get("elements", {})
        """What each element is known to have."""

    def settle(self, label: str | None, elements: Mapping[str, str]) -> None:
        self.label, self._elements = label, dict(elements)
        saved = {"version": 1, "label": label, "elements": self._elements}
        replace_file(self._directory / _FILE, json.dumps(saved).encode())

    async def prepare(self, files: Mapping[str, str], trial: str | None, host: ClickHost) -> None:
        """Stores files beside those in use, and has another process try a graph that reads them."""
        async with self._turn:
            await asyncio.to_thread(self._prepare, files, trial, host)

    async def change(self, control: ControlSocket, request: Message) -> None:
        """Has the router reload what differs. If an element refuses, those before it are put back."""
        async with self._turn:
            if request["label"] != self.label:
                await self._change(control, request["label"], request["graph"], request["elements"])
            self._keep_only(request["files"])

    async def _change(
        self, control: ControlSocket, label: str | None, graph: str, elements: Mapping[str, str]
    ) -> None:
        path = self._directory / GRAPH_FILE
        former_label, former, former_graph = self.label, self._elements, path.read_bytes()
        changed = [name for name, text in elements.items() if former.get(name) != text]
        self.settle(UNSETTLED, {name: text for name, text in elements.items() if name not in changed})
        replace_file(path, graph.encode())  # First, so that a router which restarts now is not left behind.
        for done, name in enumerate(changed):
            try:
                await _reload(control, name, elements[name])
            except FlowkeelError as error:
                if former.keys() >= set(changed[:done]):
                    replace_file(path, former_graph)
                    for each in changed[:done]:
                        await _reload(control, each, former[each])
                    self.settle(former_label, former)
                raise FlowkeelError(f"{name} refused: {error.message}") from None
        self.settle(label, elements)

    def _keep_only(self, files: Collection[str]) -> None:
        used = {(self._directory / name).parent for name in files}
        for folder in set(self._directory.glob("files/*")) - used:
            shutil.rmtree(folder, ignore_errors=True)

    def _prepare(self, files: Mapping[str, str], trial: str | None, host: ClickHost) -> None:
        stage_files(self._directory, {name: base64.b64decode(content) for name, content in files.items()})
        if trial is None:
            return
        (self._directory / _TRIAL_FILE).write_text(trial)
        try:
            result = host.check(_TRIAL_FILE, self._directory, _TRIAL_TIMEOUT)
        finally:
            (self._directory / _TRIAL_FILE).unlink(missing_ok=True)
        if result.returncode != 0:
            raise FlowkeelError(result.stderr[-2000:].strip() or f"the check ended with {result.returncode}")


async def _reload(control: ControlSocket, element: str, text: str) -> None:
    """An element with `reload_status` may go on in the background."""
    await control.write(f"{element}.reload", text.encode())
    with suppress(NotFoundError):
        while (status := (await control.read(f"{element}.reload_status")).strip()) == b"pending":
            await asyncio.sleep(0.02)
        if status != b"done":
            raise FlowkeelError(status.decode(errors="replace").removeprefix("failed: "))
