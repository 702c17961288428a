"""The element reference against the real driver. After editing an `=c` comment, run `make reference`."""

import re
import runpy
import subprocess
from collections import defaultdict
from pathlib import Path

import pytest

TOOL = runpy.run_path(str(Path(__file__).parents[2] / "tools/element_reference.py"))
MANUALS = TOOL["read_manuals"]()
BY_CLASS = {name: manual for manual in MANUALS for name in manual.classes}
COMMON = {"name", "class", "config", "ports", "handlers", "scheduled", "tickets", "home_thread"}

# Each class is probed with no arguments, and with these if some keywords or handlers depend on others.
ARGUMENTS = {
    "ControlSocket": ["TCP, 0", "UNIX, socket"],
    "Firewall": ["RULE accept"],
    "KeywordMatch": ["key, profile"],
    "NAT": ["198.18.2.254"],
}
# A probed element has no ports. If some handlers depend on them, those of `it` in a real graph count too.
GRAPHS = {
    "Discard": "Idle -> Queue -> it :: Discard",
    "IPClassifier": "Idle -> it :: IPClassifier(-) -> Discard",
}


def listing(driver, graph, handler):
    result = subprocess.run(
        [driver, "-qe", graph, "-h", handler], stdout=subprocess.PIPE, text=True, check=True
    )
    return result.stdout.splitlines()


@pytest.fixture(scope="module")
def classes(driver):
    return listing(driver, "", "classes")


@pytest.fixture(scope="module")
def probed(driver, classes, compile_package):
    """For a class and "keyword", "r" or "w", the names that the driver has."""
    graph = f'require(package "{compile_package("probe_package.cc")}");'
    for name in classes:
        for number, arguments in enumerate(["", *ARGUMENTS.get(name, [])]):
            graph += f"{name}@{number} :: Probe({name}, {arguments});"
    result = subprocess.run([driver, "--check"], input=graph, stdout=subprocess.PIPE, text=True, check=True)
    found = defaultdict(set)
    for line in result.stdout.splitlines():
        probe, kind, name = line.split(maxsplit=2)
        found[probe.partition("@")[0], kind].add(name)
    for name, graph in GRAPHS.items():
        for handler, accesses in map(str.split, listing(driver, graph, "it.handlers")):
            for access in accesses:
                found[name, access].add(handler)
    return found


def test_every_class_has_one_manual(classes):
    documented = [name for manual in MANUALS for name in manual.classes]
    # A class that must not clash with an upstream host's own also goes by a second name.
    aliases = {f"Flowkeel{name}" for name in documented} - set(documented)
    assert sorted(documented) == sorted(set(classes) - aliases)


@pytest.mark.parametrize("name", BY_CLASS)
def test_keywords_and_handlers_are_as_documented(probed, name):
    manual = BY_CLASS[name]
    listed = {keyword for row in manual.keywords for keyword in row.names}
    in_synopsis = set(re.findall(r"\b[A-Z][A-Z0-9_]*\b", manual.synopsis))
    faults = {
        "undocumented keywords": probed[name, "keyword"] - listed - in_synopsis,
        "keywords that it lacks": listed - probed[name, "keyword"],
    }
    for access in "rw":
        documented = {handler for row in manual.handlers if access in row.access for handler in row.names}
        faults[f"undocumented '{access}' handlers"] = probed[name, access] - documented - COMMON
        faults[f"'{access}' handlers that it lacks"] = documented - probed[name, access] - COMMON
    report = "; ".join(f"{fault}: {' '.join(sorted(names))}" for fault, names in faults.items() if names)
    assert not report, manual.source
    assert manual.summary, f"{manual.source} needs an '=s' section"


def test_committed_pages_are_current():
    committed = {path.name: path.read_text() for path in TOOL["FOLDER"].iterdir()}
    stale = sorted({name for name, _ in committed.items() ^ TOOL["pages"](MANUALS).items()})
    assert not stale, "run `make reference`"
