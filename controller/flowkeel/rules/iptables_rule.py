"""Reads the matches and the target of one iptables rule."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from flowkeel.rules import iptables_matches as matches
from flowkeel.rules import names
from flowkeel.rules.conditions import ALWAYS, Condition, Interface, equals, unless
from flowkeel.rules.ipsets import IpSet
from flowkeel.rules.iptables_matches import Option
from flowkeel.rules.iptables_targets import read_target, takes_option
from flowkeel.rules.model import Gap, Step, Table

_ALIASES = {
    "--protocol": "-p",
    "--proto": "-p",
    "--source": "-s",
    "--src": "-s",
    "--destination": "-d",
    "--dst": "-d",
    "--in-interface": "-i",
    "--out-interface": "-o",
    "--fragment": "-f",
    "--match": "-m",
    "--jump": "-j",
    "--goto": "-g",
    "--set-counters": "-c",
    "--source-port": "--sport",
    "--destination-port": "--dport",
    "--source-ports": "--sports",
    "--destination-ports": "--dports",
    "--set": "--match-set",
}
_CORE = {"-p": 1, "-s": 1, "-d": 1, "-i": 1, "-o": 1, "-f": 0, "-m": 1, "-j": 1, "-g": 1, "-c": 2}
_TEXTS = ("--comment", "--log-prefix", "--nflog-prefix", "--ulog-prefix", "--string", "--hex-string")
"""Their value may look like an option."""
_MAX_COPIES = 4096


@dataclass
class _Module:
    name: str
    options: list[Option] = field(default_factory=list)


def read_rule(
    words: Sequence[str], version: int, table: Table, sets: Mapping[str, IpSet]
) -> list[list[Step]]:
    """The rule's steps; several rules' if it lists addresses, as iptables then makes several."""
    core: dict[str, Option] = {}
    modules: list[_Module] = []
    target_options: list[Option] = []
    for option in _options(words):
        target = core["-j"].value if "-j" in core and core["-j"].value not in table.chains else None
        if option.name in _CORE:
            option.require(_CORE[option.name], negatable=option.name not in ("-m", "-j", "-g", "-c"))
            if option.name == "-m":
                modules.append(_Module(matches.module_name(option.value)))
            elif core.setdefault("-j" if option.name == "-g" else option.name, option) is not option:
                raise ValueError(f"{option.name} is given twice")
        elif target and takes_option(target, option.name):
            target_options.append(option)
        elif owner := _owner(option, modules, _protocol(core)):
            owner.options.append(option)
        elif target and takes_option(target, option.name) is None:
            target_options.append(option)
        elif owner := _unknown_owner(modules, _protocol(core)):
            owner.options.append(option)
        else:
            raise ValueError(f"unknown option {option.name}; is a -m or a -p missing before it?")

    steps = _header_tests(core)
    context = matches.Context(version, _protocol(core), sets)
    for module in modules:
        steps += matches.read_match(module.name, module.options, context)
    if "-j" in core:
        steps += read_target(core["-j"], target_options, context, table)
    sources, destinations = (
        _hosts(core.get("-s"), "source", version),
        _hosts(core.get("-d"), "destination", version),
    )
    if len(sources) * len(destinations) > _MAX_COPIES:
        raise ValueError(f"-s and -d make more than {_MAX_COPIES} rules")
    return [[source, destination, *steps] for source in sources for destination in destinations]


def _options(words: Sequence[str]) -> list[Option]:
    options: list[Option] = []
    negated = False
    for word in words:
        last = options[-1] if options else None
        if last and last.name in _TEXTS and not last.values:
            last.values.append(word)
        elif word == "!":
            if negated:
                raise ValueError("'!' is given twice")
            negated = True
        elif word.startswith("-") and len(word) > 1:
            name, equal, value = word.partition("=")
            name = _ALIASES.get(name.lower(), name.lower())
            options.append(Option(name, negated, [value] if equal else []))
            negated = False
        elif last is None:
            raise ValueError(f"expected an option, not {word!r}")
        else:
            if negated and (last.values or last.negated):
                raise ValueError(f"misplaced '!' before {word!r}")
            last.negated |= negated  # Before iptables 1.4.3 it came after the option.
            last.values.append(word)
            negated = False
    if negated:
        raise ValueError("nothing follows '!'")
    return options


def _protocol(core: Mapping[str, Option]) -> int | None:
    option = core.get("-p")
    if option is None or option.negated or option.value.lower() == "all":
        return None
    return names.protocol(option.value) or None


def _owner(option: Option, modules: list[_Module], protocol: int | None) -> _Module | None:
    """The match that takes an option. The protocol's own needs no -m."""
    for module in reversed(modules):
        if option.name in matches.OPTIONS.get(module.name, ()):
            return module
    implicit = matches.IMPLICIT.get(protocol or 0)
    if implicit and option.name in matches.OPTIONS.get(implicit, ()):
        modules.append(_Module(implicit))
        return modules[-1]
    return None


def _unknown_owner(modules: list[_Module], protocol: int | None) -> _Module | None:
    """The last match that cannot be honoured, whose options are not known."""
    implicit = matches.IMPLICIT.get(protocol or 0)
    for module in reversed(modules):
        if module.name not in matches.OPTIONS:
            return module
    if implicit and implicit not in matches.OPTIONS:
        modules.append(_Module(implicit))
        return modules[-1]
    return None


def _header_tests(core: Mapping[str, Option]) -> list[Step]:
    steps: list[Step] = []
    if option := core.get("-p"):
        number = 0 if option.value.lower() == "all" else names.protocol(option.value)
        steps.append(unless(option.negated, equals("protocol", number) if number else ALWAYS))
    for flag in ("-i", "-o"):
        if option := core.get(flag):
            test = ALWAYS if option.value == "+" else Interface(flag == "-i", option.value)
            steps.append(unless(option.negated, test))
    if (option := core.get("-f")) and not option.negated:
        steps.append(Gap("fragment", "-f", advice="fragments are reassembled before the rules see them"))
    return steps


def _hosts(option: Option | None, end: str, version: int) -> list[Condition | Gap]:
    if option is None:
        return [ALWAYS]
    if option.negated and "," in option.value:
        raise ValueError("'!' is not allowed with a list of addresses")
    tests = [matches.network(text, end, version) for text in option.value.split(",")]
    return [test if isinstance(test, Gap) else unless(option.negated, test) for test in tests]
