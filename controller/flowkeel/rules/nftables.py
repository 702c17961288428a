"""Reads a rule set in libnftables' JSON (libnftables-json(5))."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from flowkeel.rules.conditions import TCP, V4, V6, Every, equals
from flowkeel.rules.model import (
    NO_LOG,
    Chain,
    Choice,
    Gap,
    Limit,
    Mark,
    Place,
    Rule,
    RuleSet,
    Step,
    Table,
    Verdict,
    nat_gap,
    other_reject,
)
from flowkeel.rules.nft_load import load
from flowkeel.rules.nft_matches import Matcher, UnsupportedError, describe
from flowkeel.rules.nft_source import ChainKey, Outline, outline
from flowkeel.rules.sources import Source

_MARK = {"meta": {"key": "mark"}}
_ALL_BITS = 0xFFFFFFFF
_REJECTS = {
    "net-unreachable": "net-unreachable",
    "no-route": "net-unreachable",
    "host-unreachable": "host-unreachable",
    "addr-unreachable": "host-unreachable",
    "prot-unreachable": "protocol-unreachable",
    "port-unreachable": "port-unreachable",
    "net-prohibited": "net-prohibited",
    "host-prohibited": "host-prohibited",
    "admin-prohibited": "admin-prohibited",
}
# These never end a rule. A statement that adds to a set is not one: its element may carry a limit.
_SIDE_EFFECTS = ("mangle", "notrack", "dup", "flow", "ct helper", "ct timeout", "ct expectation")
_MALFORMED = (KeyError, TypeError, ValueError, AttributeError, IndexError, RecursionError)


def read_nftables(source: Source) -> RuleSet:
    if source.text.lstrip().startswith("{") or re.match(r"(\s*#.*\n)+\s*\{", source.text):
        text, places = re.sub(r"(?m)^[ \t]*#.*", "", source.text), None
    else:
        text, script = load(source)
        places = outline(script)
    try:
        return _Reader(source, text, places).read()
    except json.JSONDecodeError as error:
        raise Place(source.name, 1 if places else error.lineno).error(f"bad JSON: {error.msg}") from None
    except _MALFORMED as error:
        raise Place(source.name, 1).error(
            f"this is not what 'nft -j list ruleset' prints ({error!r})"
        ) from None


class _Reader:
    def __init__(self, source: Source, text: str, places: Outline | None) -> None:
        self._source, self._text, self._places = source, text, places
        self._objects: dict[str, list[Any]] = defaultdict(list)

    def read(self) -> RuleSet:
        for item in json.loads(self._text)["nftables"]:
            ((kind, body),) = item.items()
            if kind in ("add", "insert", "create", "replace", "delete", "flush"):
                raise ValueError(f"it has the command '{kind}'")
            self._objects[kind].append(body)
        tables = {(t["family"], t["name"]): Table(t["family"], t["name"]) for t in self._objects["table"]}
        for body in self._objects["table"]:
            tables[body["family"], body["name"]].dormant = self._is_dormant(body)
        for body, place in zip(self._objects["chain"], self._chain_places(), strict=True):
            if body.get("policy", "accept") not in ("accept", "drop"):
                raise ValueError(f"the policy {body['policy']}")
            tables[body["family"], body["table"]].chains[body["name"]] = Chain(
                body["name"],
                place,
                hook=body.get("hook"),
                priority=int(body.get("prio", 0)),
                policy=body.get("policy", "accept"),
                translates=body.get("type") == "nat",
            )
        sets: dict[tuple[str, str], dict[str, Any]] = defaultdict(dict)
        for body in (*self._objects["set"], *self._objects["map"]):
            sets[body["family"], body["table"]][f"@{body['name']}"] = body
        for body, place in zip(self._objects["rule"], self._rule_places(), strict=True):
            matcher = Matcher(sets[body["family"], body["table"]])
            rule = Rule(place, [step for statement in body["expr"] for step in _steps(statement, matcher)])
            tables[body["family"], body["table"]].chains[body["chain"]].rules.append(rule)
        return RuleSet("nftables", list(tables.values()))

    def _is_dormant(self, table: Any) -> bool:
        if "flags" not in table:
            return False
        # libnftables 1.0.6 prints rubbish in place of a table's flags.
        if self._places:
            return (table["family"], table["name"]) in self._places.dormant
        flags = table["flags"] if isinstance(table["flags"], list) else [table["flags"]]
        if any(flag not in ("dormant", "owner", "persist") for flag in flags):
            message = f"the flags of table {table['name']} are garbled; give the output of 'nft list ruleset'"
            raise Place(self._source.name, 1).error(message)
        return "dormant" in flags

    def _json_lines(self, kind: str) -> Iterator[int]:
        line, at = 1, 0
        for match in re.finditer(rf'\{{\s*"{kind}"\s*:\s*\{{', self._text):
            line, at = line + self._text.count("\n", at, match.end()), match.end()
            yield line

    def _chain_places(self) -> list[Place]:
        if self._places is None:
            return [Place(self._source.name, line) for line in self._json_lines("chain")]
        keys = ((body["family"], body["table"], body["name"]) for body in self._objects["chain"])
        return [self._places.chains.get(key, Place(self._source.name, 1)) for key in keys]

    def _rule_places(self) -> list[Place]:
        bodies = self._objects["rule"]
        labels = [f"{b['family']} {b['table']} {b['chain']} handle {b.get('handle', '?')}" for b in bodies]
        if self._places is None:
            lines = self._json_lines("rule")
            return [Place(self._source.name, line, label) for line, label in zip(lines, labels, strict=True)]
        members: dict[ChainKey, list[int]] = defaultdict(list)
        for index, body in sorted(enumerate(bodies), key=lambda pair: pair[1]["handle"]):
            members[body["family"], body["table"], body["chain"]].append(index)
        places: dict[int, Place] = {}
        for key, indexes in members.items():
            written = self._places.rules[key][-len(indexes) :]  # Any before these were flushed.
            if len(written) < len(indexes):
                at = self._places.chains.get(key, Place(self._source.name, 1))
                written = [Place(at.file, at.line, labels[index]) for index in indexes]
            places |= zip(indexes, written, strict=True)
        return [places[index] for index in range(len(bodies))]


def _steps(statement: Any, matcher: Matcher) -> list[Step]:
    if isinstance(statement, str):  # libnftables has no JSON for it.
        word = statement.split()[0]
        return [Gap("inline-chain", "a chain with no name") if word in ("jump", "goto") else Gap(word, word)]
    ((kind, body),) = statement.items()
    try:
        match kind:
            case "match":
                return [matcher.test(body["op"], body["left"], body["right"])]
            case "counter" | "continue" | "last":
                return []
            case "accept" | "drop" | "return" | "jump" | "goto":
                return [_verdict(statement) or Every(())]
            case "vmap":
                return [
                    Choice([(test, _verdict(then)) for test, then in matcher.arms(body["key"], body["data"])])
                ]
            case "reject":
                return _reject(body or {})
            case "limit":
                return [_limit(body)]
            case "log":
                return [NO_LOG]
            case "snat" | "dnat" | "masquerade" | "redirect":
                target = [
                    part for part in map((body or {}).get, ("addr", "port")) if isinstance(part, str | int)
                ]
                return [nat_gap(kind, ":".join(map(str, target)))]
            case "mangle" if body["key"] == _MARK:
                return [_mark(body["value"])]
    except UnsupportedError as error:
        return [error.gap]
    if kind in _SIDE_EFFECTS:
        feature = (
            describe(body["key"]).replace(" ", "-") + "-set" if kind == "mangle" else kind.replace(" ", "-")
        )
        what = f"setting {describe(body['key'])}" if kind == "mangle" else f"the statement '{kind}'"
        return [Gap(feature, what, effect="that statement is left out, and the rest of the rule stands")]
    advice = "give the output of iptables-save for these rules" if kind == "xt" else ""
    return [Gap(kind.replace(" ", "-"), f"the statement '{kind}'", advice=advice)]


def _verdict(statement: Any) -> Verdict | None:
    ((kind, body),) = statement.items()
    if kind in ("jump", "goto"):
        return Verdict(kind, str(body["target"]))
    if kind not in ("accept", "drop", "return", "continue"):
        raise ValueError(f"the verdict {kind}")
    return None if kind == "continue" else Verdict(kind)


def _reject(body: Any) -> list[Step]:
    """The kind of answer implies a match, which nftables does not list."""
    kind, code = body.get("type"), body.get("expr", "port-unreachable")
    if kind == "tcp reset":
        return [equals("protocol", TCP), Verdict("reject", "reset")]
    implied: list[Step] = [equals("version", V4 if kind == "icmp" else V6)] * (kind in ("icmp", "icmpv6"))
    return implied + ([Verdict("reject", _REJECTS[code])] if code in _REJECTS else other_reject(str(code)))


def _limit(body: Any) -> Limit | Gap:
    if isinstance(body, str):
        return Gap("named-limit", f"the named limit {body}")
    if body.get("rate_unit", "packets") != "packets":
        return Gap("byte-limit", "a limit in bytes", advice="a rate limiter function does this")
    if body["per"] not in ("second", "minute", "hour", "day"):
        return Gap("limit", f"a limit per {body['per']}")
    return Limit(int(body["rate"]), body["per"], int(body.get("burst", 5)) or 5, bool(body.get("inv")))


def _mark(value: Any) -> Mark | Gap:
    def evaluate(expression: Any, mark: int) -> int:
        match expression:
            case int():
                return expression
            case {"&": [left, int(right)]}:
                return evaluate(left, mark) & right
            case {"|": [left, int(right)]}:
                return evaluate(left, mark) | right
            case {"^": [left, int(right)]}:
                return evaluate(left, mark) ^ right
        if expression == _MARK:
            return mark
        effect = "the mark stays as it is, and the rest of the rule stands"
        raise UnsupportedError(Gap("computed-mark", f"a mark taken from {describe(expression)}", effect))

    # Each bit of the result depends on that bit of the mark alone.
    from_zeros, from_ones = evaluate(value, 0), evaluate(value, _ALL_BITS)
    return Mark(from_zeros, _ALL_BITS & ~(from_zeros ^ from_ones))
