"""Converts the iptables and nftables rules that a chain's firewalls name, so that a bundle holds none."""

from collections.abc import Callable, Iterator
from pathlib import Path

from flowkeel.chain.fields import Location
from flowkeel.chain.functions.firewall import IMPORT_KEYS, Firewall
from flowkeel.chain.model import Chain
from flowkeel.errors import InputError, Problem
from flowkeel.rules.convert import HEADING, Conversion, Settings, convert
from flowkeel.rules.interfaces import Binding
from flowkeel.rules.report import Report
from flowkeel.rules.sources import Source

Locate = Callable[[Location, str], Problem]


def import_rules(
    chain: Chain, files: dict[str, bytes], folder: Path | None, locate: Locate
) -> dict[str, Conversion]:
    """Puts each policy in place of the first file that it came from, and returns them by that path.

    `folder` is the chain file's, if that is on this machine.
    """
    conversions: dict[str, Conversion] = {}
    problems: list[Problem] = []
    policies: dict[str, str] = {}
    for index, function in enumerate(chain.functions):
        if not isinstance(function, Firewall):
            continue
        at, first = ("functions", index), function.rules
        sources = [_source(path, files[path], folder) for path in function.rule_files.values()]
        if sources[0].format == "native":
            problems += [locate((*at, key), message) for key, message in _misplaced(function, sources[0])]
            continue
        if function.sets:
            problems.append(locate((*at, "sets"), f"{first} cannot name 'sets'; a dump's are in 'ipsets'"))
        try:
            conversion = convert(sources, _settings(chain, function))
        except InputError as error:
            problems += error.problems or [locate(at, error.message)]
            continue
        problems += conversion.report.problems(need_bindings=True)
        problems += [locate((*at, key), message) for key, message in _remedies(conversion.report)]
        conversions[first] = conversion
        for path in function.rule_files.values():
            text = conversion.text if path == first else ""
            if policies.setdefault(path, text) != text:
                message = f"another firewall takes a different policy from {path}; give this one a copy"
                problems.append(locate((*at, "rules"), message))
    if problems:
        raise InputError("the firewall's rules cannot be used", problems)
    files |= {path: text.encode() for path, text in policies.items()}
    return conversions


def _source(path: str, content: bytes, folder: Path | None) -> Source:
    if folder is None:
        return Source.decode(path, content)
    return Source.decode(str(folder / path), content, (folder / path).parent)


def _settings(chain: Chain, function: Firewall) -> Settings:
    given = function.interfaces
    sides = {
        "inside": given.inside or (_linux_name(chain, "inside"),),
        "outside": given.outside or (_linux_name(chain, "outside"),),
        "absent": given.absent,
    }
    bindings = [Binding.parse(side, text) for side, texts in sides.items() for text in texts]
    return Settings(function.hook, bindings, function.waive)


def _linux_name(chain: Chain, name: str) -> str:
    side = chain.sides[name]
    return side.interface if side.vlan is None else f"{side.interface}.{side.vlan}"


def _misplaced(function: Firewall, source: Source) -> Iterator[tuple[str, str]]:
    if source.text.startswith(HEADING):
        return
    for key in function.model_dump(include=set(IMPORT_KEYS), exclude_defaults=True):
        yield key, f"'{key}' is only for iptables and nftables rules, and {source.name} holds neither"


def _remedies(report: Report) -> Iterator[tuple[str, str]]:
    if report.unbound:
        names = ", ".join(report.unbound)
        yield "interfaces", f"under 'interfaces', list as 'inside', 'outside' or 'absent': {names}"
    if report.unwaived:
        yield "waive", f"to accept the differences, add to 'waive': [{', '.join(report.features_to_waive)}]"
