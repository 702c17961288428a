"""What the rest of the controller asks of a built-in function."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Literal

from flowkeel.chain.fields import FunctionName, IpAddress, IpNetwork, Location, Model, Seconds
from flowkeel.chain.instances import Instances
from flowkeel.chain.planning import Offerings

if TYPE_CHECKING:
    from flowkeel.chain.bundle import Bundle
    from flowkeel.chain.model import Chain

Rows = list[list[str]]
"""An element's arguments, a row for each line of the graph. Empty rows are left out."""


@dataclass(frozen=True)
class Needs:
    """What functions need of the gateways and the node. A change in these cannot be made live."""

    reassembly: bool = False
    """The gateways must deliver whole datagrams."""
    service_ports: tuple[str, ...] = ()
    """The ports on which connections from outside arrive, as the node's keyword spells them."""
    hairpin: tuple[IpAddress | IpNetwork, ...] = ()
    """Packets that leave the chain for these addresses must enter it again from outside."""

    def __add__(self, other: "Needs") -> "Needs":
        return Needs(
            self.reassembly or other.reassembly,
            tuple(dict.fromkeys(self.service_ports + other.service_ports)),
            tuple(dict.fromkeys(self.hairpin + other.hairpin)),
        )


@dataclass(frozen=True)
class Translation:
    """How a function changes 5-tuples."""

    end: str
    """The end of a flow whose address and port it rewrites: inside or outside."""
    addresses: tuple[IpAddress | IpNetwork, ...]
    """Those that it may write there, apart from putting back what it replaced."""


class Builtin(Model):
    """A function that is one element. A subclass narrows `type` to a Literal."""

    ELEMENT: ClassVar[str]
    LIVE: ClassVar[frozenset[str]] = frozenset()
    """The keys that the element's `reload` handler can change, with the files that they name."""
    RAW_FILES: ClassVar[bool] = False
    """Its files are kept byte for byte, and not as text."""
    SCALES: ClassVar[Literal["shared", "apart"] | None] = None
    """Whether it can have several instances, and whether those share state."""

    name: FunctionName
    type: str
    instances: Instances | None = None
    offerings: Offerings = ()

    def arguments(self, bundle: "Bundle") -> Rows:
        raise NotImplementedError

    def files(self) -> dict[Location, str]:
        """The paths that it names, by the key within the function that names each."""
        return {}

    def check(self, chain: "Chain") -> None:
        """Raises NestedError, with a key within the function, if it does not fit the chain."""

    def needs(self, chain: "Chain") -> Needs:
        return Needs()

    def translation(self, chain: "Chain") -> Translation | None:
        return None


class Timeouts(Model):
    tcp: Seconds | None = None
    tcp_transitory: Seconds | None = None
    udp: Seconds | None = None
    icmp: Seconds | None = None

    def arguments(self) -> list[str]:
        return keywords(**{f"{kind.upper()}_TIMEOUT": seconds for kind, seconds in self})


def keywords(**values: object) -> list[str]:
    """Keyword arguments, without those that are None."""
    return [
        f"{keyword} {str(value).lower() if isinstance(value, bool) else value}"
        for keyword, value in values.items()
        if value is not None
    ]
