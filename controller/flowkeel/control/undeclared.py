"""Withholds the word "protected" from a chain whose graph holds state that nobody has declared or waived."""

from collections.abc import Iterable

from flowkeel.chain.instances import function_of
from flowkeel.chain.model import Chain, ClickFunction
from flowkeel.control.layout import RouterStatus, Undeclared
from flowkeel.schema import ChainStatus


def with_undeclared(status: ChainStatus, chain: Chain, reports: Iterable[RouterStatus]) -> ChainStatus:
    """Spares count too: on another host, the same name may mean another class."""
    found = {each for report in reports for each in report.undeclared if _counts(chain, each)}
    if not found or chain.protection.mode == "none":
        return status
    ordered = sorted(found, key=lambda each: (each.element, each.class_name))
    changes = {
        "protected": False,
        "undeclared": sorted({each.element for each in found}),
        "problems": [*status.problems, *map(_problem, ordered)],
    }
    return status.model_copy(update=changes)


def _counts(chain: Chain, undeclared: Undeclared) -> bool:
    """A router may also hold functions that the chain has not yet, or no longer."""
    owner = function_of(undeclared.element.partition("/")[0])
    return any(function.name == owner for function in chain.functions) and not _waived(chain, undeclared)


def _waived(chain: Chain, undeclared: Undeclared) -> bool:
    owner, _, inner = undeclared.element.partition("/")
    function = next(
        (f for f in chain.functions if f.name == function_of(owner) and isinstance(f, ClickFunction)), None
    )
    return function is not None and any(
        name in (undeclared.class_name, inner) or inner.startswith(f"{name}/") for name in function.waive
    )


def _problem(undeclared: Undeclared) -> str:
    owner, _, inner = undeclared.element.partition("/")
    # The numbers of anonymous elements change with every edit, and from host to host.
    name = inner if inner and "@" not in inner else undeclared.class_name
    return (
        f"{undeclared.element} :: {undeclared.class_name} may hold state that is not declared, which a crash "
        f"would lose; declare it, or give {function_of(owner)} 'waive: [{name}]' in the chain file"
    )
