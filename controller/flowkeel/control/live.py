"""Changes the configuration of a running chain on all its nodes, or on none."""

import logging
import secrets
import time
from dataclasses import replace

from flowkeel.chain import live
from flowkeel.chain.bundle import Bundle
from flowkeel.control.fleet import Fleet
from flowkeel.control.layout import Reason
from flowkeel.control.link import AgentLink, gather
from flowkeel.control.runner import ChainRunner
from flowkeel.control.store import Revision, Store
from flowkeel.errors import FlowkeelError, Problem, UnavailableError

log = logging.getLogger(__name__)


async def change_live(store: Store, fleet: Fleet, runner: ChainRunner, bundle: Bundle) -> None:
    """The store decides: whatever interrupts this, the fleet brings each node to the stored revision."""
    old = runner.revision
    new = replace(old, bundle=bundle, number=old.number + 1, configuration=secrets.token_hex(8))
    names = live.changed_functions(old.bundle, bundle)
    links = _participants(fleet, runner)
    message = f"revision {new.number} changed {', '.join(names) or 'no function'} live, and kept all state"
    runner.changing = {link.name for link in links}
    try:
        await _switch(links, new, names)
        await store.stage(bundle)
        store.change_live(new, Reason(kind="reloaded", message=message))
        runner.take_revision(new)
        log.info("%s: %s", runner.name, message)
    except FlowkeelError as error:
        await gather(link.reload(old) for link in links if link.alive)
        stuck = [link.name for link in links if link.configurations.get(old.deployment) != old.configuration]
        problems = [*(error.problems or [Problem(error.message)])]
        problems += [Problem(f"{node} goes back once it is in reach") for node in stuck]
        raise FlowkeelError(
            f"{runner.name} would not take the change, so it is as it was", problems
        ) from None
    finally:
        runner.changing = set()
        fleet.reconcile()


async def try_live(fleet: Fleet, runner: ChainRunner, bundle: Bundle) -> None:
    """Only the first step of a change: the nodes try the changed functions in a process of their own."""
    names = live.changed_functions(runner.revision.bundle, bundle)
    await _check(_participants(fleet, runner), replace(runner.revision, bundle=bundle), names)


def _participants(fleet: Fleet, runner: ChainRunner) -> list[AgentLink]:
    """The nodes within reach, with those that serve last. The others catch up when they can."""
    machine, now = runner.machine, time.monotonic()
    links = {
        name: link
        for name, link in fleet.links.items()
        # An evicted node may have lost its power, though its last report is fresh.
        if name in machine.layout.names
        and link.alive
        and machine.fresh_report(name, now)
        and not runner.is_stale(link)
    }
    for function in machine.functions:
        if (node := machine.layout.active(function)) not in links:
            raise UnavailableError(f"{node} runs {function} and is out of reach, so nothing was changed")
    return sorted(links.values(), key=lambda link: machine.layout.heads(link.name))


async def _check(links: list[AgentLink], new: Revision, names: list[str]) -> None:
    _, failures = await gather(link.prepare(new, names) for link in links)
    if failures:
        raise FlowkeelError("the check failed", failures)


async def _switch(links: list[AgentLink], new: Revision, names: list[str]) -> None:
    await _check(links, new, names)
    # One at a time: a refusal then comes before any traffic meets the change, and peers never pause together.
    for link in links:
        await link.reload(new)
