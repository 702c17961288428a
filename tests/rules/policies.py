"""Converts rules for a router with lan inside and wan outside."""

from flowkeel.rules.convert import Settings, convert
from flowkeel.rules.interfaces import Binding
from flowkeel.rules.sources import Source


def conversion(*texts, hook="forward", waive=(), inside=("lan",), outside=("wan",), absent=()):
    sides = {"inside": inside, "outside": outside, "absent": absent}
    bindings = [Binding.parse(side, name) for side, names in sides.items() for name in names]
    sources = [text if isinstance(text, Source) else Source("abc"[at], text) for at, text in enumerate(texts)]
    return convert(sources, Settings(hook, bindings, waive))


def policy(*texts, **settings):
    """The lines that come from rules, without their names."""
    result = conversion(*texts, **settings)
    assert result.report.problems(need_bindings=True) == []
    return [line.text for line in result.lines if line.place]


def findings(*texts, **settings):
    return [(each.place.line, each.gap.feature) for each in conversion(*texts, **settings).report.findings]
