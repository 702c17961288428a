"""Two routers that each poll a core, with DPDK's memif as the fabric between them."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from flowkeel.bench import dpdk
from flowkeel.bench.context import Context
from flowkeel.bench.router import Router
from flowkeel.control import layout

_SOCKET = "memif.sock"


@dataclass(frozen=True)
class End:
    name: str
    devices: Sequence[str]
    """The ports that come before the memif."""
    graph: Callable[..., str]
    """Takes `name`, `ether` and `ip`."""


@contextmanager
def start(context: Context, ends: Sequence[End]) -> Iterator[list[Router]]:
    (context.scratch / _SOCKET).unlink(missing_ok=True)
    with ExitStack() as stack:
        routers = []
        for number, (end, core, role) in enumerate(
            zip(ends, dpdk.cores(2), ("server", "client"), strict=True)
        ):
            # memif wants a path that is both absolute and short.
            memif = f"net_memif0,role={role},socket=/proc/self/cwd/{_SOCKET},socket-abstract=no"
            graph = end.graph(name=end.name, **address(number))
            routers.append(
                stack.enter_context(Router.start(context, end.name, [core], [*end.devices, memif], graph))
            )
        yield routers


def describe(routers: Sequence[Router], node: str = "node") -> tuple[layout.Router, ...]:
    """For a layout: the first of the two routers, or both in order."""
    return tuple(
        layout.Router(name=router.name, incarnation=router.status(node)["incarnation"], **address(number))
        for number, router in enumerate(routers)
    )


def address(number: int) -> dict[str, str]:
    return {"ether": f"02:00:00:00:03:0{number + 1}", "ip": f"198.19.254.{number + 1}"}
