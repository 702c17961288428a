"""Finding class names and libraries in Click's language."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flowkeel.chain.graph_text import (
    REWRITERS,
    defines_class,
    libraries,
    rename_libraries,
    substitute_rewriters,
)

# Each ! marks a name that is to be substituted.
GRAPHS = [
    "rw :: !IPRewriter(pattern - - - - 0 1)",
    "a, b::!TCPRewriter; input->!UDPRewriter(drop)->[0]output",
    "!IPRewriterPatterns(IPRewriter 198.18.2.1 - - -)\n!ICMPRewriter(IPRewriter)",
    "a :: /* which? */ !ICMPPingRewriter // IPRewriter\n/* IPRewriter\n*/",
    "a => (input -> !FTPPortMapper(c, d, 0) -> output) -> b",
    "elementclass N { !RoundRobinIPMapper(x) } (!SourceIPHashMapper(y))",
    "a -> { input -> !IPRewriter($x) -> output }(IPRewriter) -> b",
    "elementclass Nat !IPRewriter;",
    "elementclass !IPRewriter { input -> !IPRewriter(drop) -> output || ... } x :: !IPRewriter",
    'Print("\\") IPRewriter") -> Print(\') IPRewriter\') -> Print(/* ) */ (a) IPRewriter) -> !IPRewriter',
    "Script(print x // it's )\n IPRewriter) -> !IPRewriter",
    "MyIPRewriter -> IPRewriter2 -> IPRewriter@1 -> a/IPRewriter -> IPRewriter/b -> FlowkeelIPRewriter",
    "IPRewriter :: !IPRewriter(drop); input -> IPRewriter",
    "elementclass N { IPRewriter $IPRewriter | input -> output }",
    'define($a IPRewriter) require(IPRewriter)\n# 7 "IPRewriter"\n!IPRewriter',
    "\ufeff// caf\u00e9\r\n!IPRewriter\r\n/* IPRewriter",
    "Print(IPRewriter",
]


@pytest.mark.parametrize("graph", GRAPHS)
def test_only_classes_are_substituted(graph):
    assert substitute_rewriters(graph.replace("!", "")) == graph.replace("!", "Flowkeel")


def test_the_graphs_above_have_every_rewriter():
    assert [name for name in REWRITERS if f"!{name}" not in "".join(GRAPHS)] == []


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(
    st.lists(
        st.sampled_from([*"(){}\"'\\\n ,#$", "//", "/*", "*/", "::", "IPRewriter", "require", "library"])
    )
)
def test_any_text_gains_nothing_but_the_prefix(pieces):
    text = "".join(pieces)
    assert substitute_rewriters(text).replace("Flowkeel", "") == text
    assert rename_libraries(text, lambda _: "x").count("\n") == text.count("\n")


def test_libraries_are_found_however_they_are_written():
    text = """require(package p, library a.click, /* , */ library
        "b, c.click" // why
    ) require (library 'sub/d.click'); // require(library e.click)
    Print("require(library f.click)") Print(library g.click)"""
    assert [library.name for library in libraries(text)] == ["a.click", "b, c.click", "sub/d.click"]
    renamed = rename_libraries(text, {"b, c.click": "x"}.get)
    assert renamed == text.replace('"b, c.click"', '"x"')


def test_a_definition_must_be_in_the_code():
    assert defines_class("elementclass /* the */ Function {}", "Function")
    assert not defines_class("Print(elementclass Function) // elementclass Function", "Function")
