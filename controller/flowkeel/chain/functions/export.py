"""The `ipfix` key of a monitor or a NAT."""

import re
from ipaddress import ip_address
from typing import TYPE_CHECKING, Annotated, Any, Self

from pydantic import AfterValidator, Field
from pydantic import model_validator as validator

from flowkeel.chain.fields import Model, Seconds, one_or_many, require_distinct
from flowkeel.chain.functions.base import keywords

if TYPE_CHECKING:
    from flowkeel.chain.model import Chain

_DEFAULT_PORT = 4739


def _collector(text: str) -> str:
    match = re.fullmatch(r"([0-9.]+):([0-9]{1,5})", text) or re.fullmatch(r"\[(.*:.*)\]:([0-9]{1,5})", text)
    host, port = (match[1], int(match[2])) if match else (text, _DEFAULT_PORT)
    try:
        address = ip_address(host)
    except ValueError:
        raise ValueError(
            f"{text!r} is not ADDRESS, ADDRESS:PORT or [IPV6]:PORT; names are not looked up"
        ) from None
    if address.is_unspecified or "%" in host or not 1 <= port <= 65535:
        raise ValueError(f"nothing can be sent to {text}")
    return f"[{address}]:{port}" if address.version == 6 else f"{address}:{port}"


class Ipfix(Model):
    collectors: Annotated[
        tuple[Annotated[str, AfterValidator(_collector)], ...], one_or_many, Field(min_length=1, max_length=8)
    ]
    domain: Annotated[int, Field(ge=0, lt=1 << 32)] | None = None
    mtu: Annotated[int, Field(ge=576, le=9000)] | None = None
    template_interval: Annotated[Seconds, Field(le=86400)] | None = None

    @validator(mode="before")
    @classmethod
    def _shorthand(cls, data: Any) -> Any:
        return {"collectors": data} if isinstance(data, str | list) else data

    @validator(mode="after")
    def _distinct(self) -> Self:
        require_distinct(list(self.collectors), lambda i: ("collectors", i))
        return self

    def arguments(self, chain: "Chain", function: str) -> list[str]:
        """Functions get different domains: some collectors tell a node's sessions apart by nothing else."""
        place = [each.name for each in chain.functions].index(function) + 1
        return [f"COLLECTOR {collector}" for collector in self.collectors] + keywords(
            DOMAIN=place if self.domain is None else self.domain,
            EXPORT_MTU=self.mtu,
            TEMPLATE_INTERVAL=self.template_interval,
        )
