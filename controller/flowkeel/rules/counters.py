"""What each rule of a running firewall has matched."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from flowkeel.client import Client
from flowkeel.errors import NotFoundError, UnavailableError

Counters = dict[str, Any]

_ATTEMPTS = 3
_COLUMNS = "{:<8}  {:<12}  {:>6}  {:>12}  {:>15}  {}"


def read_counters(client: Client, chain: str, function: str | None = None) -> list[Counters]:
    """Of every firewall in the chain, or of `function`, which is NAME or NAME/ELEMENT."""
    if function:
        return [_of_firewall(client, chain, function)]
    found = []
    for each in client.chain(chain).functions:
        with suppress(NotFoundError):
            found.append(_of_firewall(client, chain, each.name))
    if not found:
        raise NotFoundError(f"{chain} has no firewall; for one in a click function, give NAME/ELEMENT")
    return found


def _of_firewall(client: Client, chain: str, function: str) -> Counters:
    owner, _, element = function.partition("/")

    def read(handler: str, parameter: str = "") -> Any:
        text = client.read(chain, owner, f"{element}.{handler}" if element else handler, parameter)
        with suppress(ValueError):
            return json.loads(text)
        raise NotFoundError(f"{function} is not a firewall")

    for _ in range(_ATTEMPTS):
        policy = read("policy")
        pages = [read("counters")]
        while pages[-1]["next"]:
            pages.append(read("counters", str(pages[-1]["next"])))
        # A reload between two pages would mix two lists of rules.
        if read("policy") == policy:
            rules = [rule for page in pages for rule in page["rules"]]
            return {"function": function, "policy": policy, "rules": rules, "defaults": pages[-1]["defaults"]}
    raise UnavailableError(f"the rules of {function} kept changing while they were read")


def table(firewalls: list[Counters]) -> Iterator[str]:
    yield _COLUMNS.format("FUNCTION", "CHAIN", "LINE", "PACKETS", "BYTES", "RULE")
    for firewall in firewalls:
        rows = [(r, r["chain"], r["line"], r["name"] or r["rule"]) for r in firewall["rules"]]
        rows += [(d, d["stage"], 0, f"default {d['rule']}") for d in firewall["defaults"]]
        for counts, chain, line, text in rows:
            shown = "".join(character if character.isprintable() else " " for character in text)
            yield _COLUMNS.format(
                firewall["function"], chain or "-", line or "-", counts["packets"], counts["bytes"], shown
            )
