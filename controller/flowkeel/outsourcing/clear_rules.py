"""A private chain's policy as one text in Flowkeel's own format, which is what gets encrypted."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from ipaddress import ip_network

from flowkeel.chain.loader import ChainFile
from flowkeel.chain.private import PrivateChain, Rewrite, parse_endpoint
from flowkeel.errors import InputError, Problem
from flowkeel.private.engine import Rules
from flowkeel.rules.sources import Source

_FIRST_WORD = re.compile(r"^[^\S\n]*([^#;\s]+)", re.MULTILINE)


def private_chain(source: ChainFile) -> PrivateChain:
    if not isinstance(source.bundle.chain, PrivateChain):
        raise InputError(f"{source.path} has no key 'private'")
    return source.bundle.chain


def clear_rules(source: ChainFile) -> Rules:
    """The chain must have passed check_chain(), which finds the faults of its lists."""
    chain = private_chain(source)
    firewall = chain.firewall

    def text_of(path: str) -> str:
        return Source.decode(path, source.bundle.files[path]).text

    name, text = str(source.path.parent / firewall.rules), text_of(firewall.rules)
    first = match[1] if (match := _FIRST_WORD.search(text)) else ""
    sets = [_set(key, text_of(path)) for key, path in firewall.sets.items()]
    if first.startswith("@"):
        if chain.rewrites:
            where = ("functions", chain.functions.index(firewall), "rules")
            cause = "a private chain with services or forwards cannot have ClassBench rules"
            raise source.invalid([source.document.problem(where, cause)])
        sets = []
    elif first[:1].isdigit() or ":" in first:
        sets, text = [_set("blocked", text)], "drop from @blocked\ndrop to @blocked\naccept\n"

    def locate(line: int, message: str) -> Problem:
        if conversion := source.conversions.get(firewall.rules):
            return conversion.locate(line, message)
        return Problem(message, name, max(line - len(sets), 1))

    return Rules(name, "".join(sets) + text, locate)


def with_own_classes(rules: Rules, rewrites: Sequence[Rewrite]) -> Rules:
    """Names each front and backend in rules that never run.

    Each address and port is then a class by itself, so no update changes its label. Otherwise the provider's
    balancer would take a renamed backend for a new one, and move its UDP flows.
    """
    ends = {parse_endpoint(end) for rewrite in rewrites for end in (rewrite.front, *rewrite.backends)}
    lines = sorted(f"count tcp to {address} port {port}\n" for address, port in ends)
    return replace(rules, text=f"{rules.text}\nchain flowkeel-services\n{''.join(lines)}") if lines else rules


def _set(name: str, block_list: str) -> str:
    return f"set {name} {' '.join(_hosts(block_list))}\n"


def _hosts(block_list: str) -> Iterator[str]:
    """A list ignores a prefix's host bits, where a rule file refuses them."""
    for word in re.sub(r"[#;].*", "", block_list).replace(",", " ").split():
        try:
            yield str(ip_network(word, strict=False)) if "/" in word else word
        except ValueError:
            yield word
