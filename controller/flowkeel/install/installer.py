"""Chooses how a graph takes the running one's place, so that a bad graph changes nothing."""

import re
import signal
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any, Literal

from flowkeel.errors import FlowkeelError
from flowkeel.install.graph import RejectedError, Source, host_of, packages_of, prepare
from flowkeel.install.place import Installation, Place, Record, Settings, network_namespace
from flowkeel.install.router import UNTOUCHED, Router, rehearse

Mode = Literal["replace", "hotswap", "uninstall"]

# The errors of a graph that wants what the running router holds.
_CONTENDED = re.compile("Address already in use|Device or resource busy")
# The whole messages with which the driver declines to try a graph. A file's name may hold a part of one.
_UNSWAPPABLE = re.compile(
    r"(?:cannot hot-swap while another graph is being installed"
    r"|cannot hot-swap: the \w+ graph has .*; use `flowkeel apply`"
    r"|a hot-swap cannot change .*\. Restart the router, as `click-install -u` does)$",
    re.MULTILINE,
)
_RESTORED = "the graph was not installed; the former one was restarted and has lost its state"


@dataclass(frozen=True)
class Installer:
    place: Place
    warn: Callable[[str], None]
    narrate: Callable[[str], None]

    def install(self, source: Source, mode: Mode, chosen: Mapping[str, Any]) -> None:
        """`chosen` has the Settings that were given. Except after -u, the rest stay as they are."""
        with self.place.turn():
            running = self._running()
            before = running.installation if running else None
            settings = replace(before.settings if before and mode != "uninstall" else Settings(), **chosen)
            if before and mode == "hotswap":
                settings = self._swappable(before.settings, settings)
            self.narrate(f"reading the graph with {host_of(settings).program}")
            same_host = (
                mode != "uninstall" and before and before.settings.click_prefix == settings.click_prefix
            )
            new = prepare(source, settings, before.folders if before and same_host else [])
            if running is None:
                warnings = self._start(new)
            elif mode == "hotswap":
                warnings = self._hot_swap(running, new)
            else:
                self._vet(running, new)
                warnings = self._restart(running.installation, new)
        for warning in warnings:
            self.warn(warning)

    def uninstall(self) -> None:
        if self.place.private.exists():
            with self.place.turn():
                self.narrate("stopping the router" if self.place.occupied() else "no router is installed")
                Router(self.place).stop()

    def _running(self) -> Record | None:
        record = self.place.load() if self.place.occupied() else None
        if record and record.namespace != network_namespace():
            raise FlowkeelError(
                f"the router of {self.place.path} is in another network namespace: choose a --run-dir"
            )
        return record

    def _swappable(self, running: Settings, wanted: Settings) -> Settings:
        if wanted.click_prefix != running.click_prefix:
            raise FlowkeelError(
                f"a hot-swap cannot change the host, which is {host_of(running).program}: use -u"
            )
        if running.click_prefix and running.dpdk is not None:
            raise FlowkeelError("Click and FastClick cannot hot-swap while they run DPDK: leave out -h")
        changes = {
            "-j": (wanted.threads or 1) != (running.threads or 1),
            "--dpdk": wanted.dpdk != running.dpdk,
            "-p": wanted.private != running.private,
        }
        for flag in filter(changes.get, changes):
            self.warn(f"warning: a hot-swap cannot change {flag}, so it is ignored")
        return replace(running, cpu=wanted.cpu, priority=wanted.priority)

    def _start(self, new: Installation) -> list[str]:
        self.narrate(f"starting the router in {self.place.path}")
        if not new.has_package:
            self.warn(_no_package(new, "a hot-swap will not keep state"))
        return Router(self.place).start(new)

    def _hot_swap(self, running: Record, new: Installation) -> list[str]:
        self.narrate("hot-swapping")
        with _undisturbed():
            warnings = Router(self.place).hot_swap(running, new)
        if not new.has_package:
            warnings.append(_no_package(new, "state such as the rewriters' mappings was NOT kept"))
            if new.directory != running.installation.directory:
                warnings.append("warning: relative file names start from the folder of the first install")
        elif not running.installation.has_package:
            warnings.append(
                "warning: the former graph had the host's own rewriters, so their mappings were NOT kept"
            )
        return warnings

    def _vet(self, running: Record, new: Installation) -> None:
        """Raises unless the graph initializes, as far as that can be told while the old one runs."""
        old = running.installation
        bundled = new.settings.click_prefix is None
        alike = all(
            getattr(new.settings, name) == getattr(old.settings, name)
            for name in ("click_prefix", "threads", "dpdk")
        )
        # Inside the running process, the graph can borrow that one's devices, sockets and files. But that
        # process would go by the version of a package that it loaded first.
        if bundled and alike and not packages_of(new):
            self.narrate("initializing the graph beside the running one")
            with suppress(ConnectionError, TimeoutError):  # A stuck router can still be replaced.
                errors = Router(self.place).try_beside(running, new)
                if errors is None:
                    return
                if not _UNSWAPPABLE.search(errors) and not _CONTENDED.search(errors):
                    raise RejectedError(errors, UNTOUCHED)
        # A second DPDK process would find the ports taken, or take them.
        both_dpdk = new.settings.dpdk is not None and old.settings.dpdk is not None
        if both_dpdk and not bundled:
            return
        self.narrate("trying the graph in a process of its own")
        errors = rehearse(new, "--check" if both_dpdk else "-q")
        if errors is not None and not _CONTENDED.search(errors):
            raise RejectedError(errors, UNTOUCHED)

    def _restart(self, old: Installation, new: Installation) -> list[str]:
        router = Router(self.place)
        with _undisturbed():
            self.narrate("stopping the running router")
            router.stop()
            try:
                return self._start(new)
            except RejectedError as rejection:
                try:
                    router.start(old)
                except (FlowkeelError, OSError) as second:
                    raise RejectedError(
                        f"{rejection.messages}\n{second}", "no graph is running now"
                    ) from None
                raise RejectedError(rejection.messages, _RESTORED) from None


def _no_package(installation: Installation, consequence: str) -> str:
    prefix = installation.settings.click_prefix
    return (
        f"warning: no flowkeel package loads into {prefix}/bin/click, so {consequence}. "
        f"Run `make package WITH_CLICK={prefix}`, or name the package's folder with -C"
    )


@contextmanager
def _undisturbed() -> Iterator[None]:
    """A hang-up must not leave the server between two routers. Unlike a mask, a handler is not inherited."""
    signals = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    former = [signal.signal(number, lambda *_: None) for number in signals]
    try:
        yield
    finally:
        for number, handler in zip(signals, former, strict=True):
            signal.signal(number, handler)
