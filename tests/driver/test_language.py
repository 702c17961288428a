"""The Click language: what graphs mean, and how bad ones are refused."""

import os

import pytest


def flat(click, graph, *arguments):
    return click.output(graph, "-q", "-h", "flatconfig", *arguments).replace(";", "").splitlines()


def connections(click, graph):
    return sorted(line.replace(" ", "") for line in flat(click, graph) if "->" in line)


def label(click, graph, *arguments):
    return click.output(graph, "-q", "-h", "Print.config", *arguments).strip()


@pytest.mark.parametrize(
    ("graph", "expected"),
    [
        ("a -> b; a -> b", "a[0]->[0]b"),
        ("a -> b\nb -> c // no semicolons", "a[0]->[0]b b[0]->[0]c"),
        ("a[1] -> /* ) */ [1]b; a -> b", "a[0]->[0]b a[1]->[1]b"),
        ("a, b -> c", "a[0]->[0]c b[0]->[0]c"),
        ("a => b, c", "a[0]->[0]b a[1]->[0]c"),
        ("a[0-1] => [1,0]b", "a[0]->[1]b a[1]->[0]b"),
        ("a => ([0] -> [1]; [1] -> [0]) => b", "a[0]->[1]b a[1]->[0]b"),
        ("a -> (->) -> b", "a[0]->[0]b"),
        ("a -> { input -> output } -> b", "a[0]->[0]b"),
        ("a -> x :: { input -> y :: { -> n :: Null -> } -> output } -> b", "a[0]->[0]x/y/n x/y/n[0]->[0]b"),
        ("a -> Null -> b", "Null@4[0]->[0]b a[0]->[0]Null@4"),
    ],
)
def test_connections(click, graph, expected):
    assert connections(click, "a, b, c :: Idle;" + graph) == expected.split()


@pytest.mark.parametrize(
    ("graph", "expected"),
    [
        ("define($x one); Idle -> Print($x) -> Idle", "one"),
        ("Idle -> Print(${x}s) -> Idle; define($x one)", "ones"),
        ("Idle -> Print(${x-two}) -> Idle", "two"),
        ("define($x one); Idle -> Print('$x') -> Idle", "'$x'"),
        ('define($x "a b"); Idle -> Print("<$x>") -> Idle', r'"<\"a b\">"'),
        ('Idle -> Print(")// x") -> Idle', '")// x"'),
        ("Idle -> { $a, $b | -> Print($b, $a) -> }(1, x) -> Idle", "x, 1"),
        ("Idle -> { K $k, __REST__ $r | -> Print($k, $r) -> }(8, K x, ACTIVE no) -> Idle", "x, 8, ACTIVE no"),
        ("elementclass P { -> Print(none) -> || $a | -> Print($a) -> } Idle -> P(one) -> Idle", "one"),
        ("elementclass Print { $a, $b, $c | -> Print($c) -> || ... } Idle -> Print(1, 2, x) -> Idle", "x"),
        ("elementclass P Print; Idle -> P(alias) -> Idle", "alias"),
        ("define($x out) elementclass P { -> Print($x) -> } Idle -> { $x | -> P -> }(in) -> Idle", "out"),
    ],
)
def test_variables_and_classes(click, graph, expected):
    assert label(click, graph) == expected


def test_command_line_overrides_define(click):
    assert label(click, "define($x 1, $y $x); Idle -> Print($y) -> Idle", "x=2") == "2"


def test_flat_configuration_reads_back(click):
    graph = flat(click, 'Idle -> { $a | -> Print($a /* why */) -> }("a, b") -> Queue -> Discard')
    assert flat(click, "\n".join(graph)) == graph


def test_library_is_read_once_and_found_through_clickpath(click, tmp_path):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/parts.click").write_text("shared :: Idle; elementclass Part { -> Null -> }")
    graph = "require(library parts.click, library parts.click); shared -> p :: Part -> Discard"
    result = click.run("-qe", graph, "-h", "list", env=os.environ | {"CLICKPATH": "/none:lib"})
    assert result.stdout.split() == ["3", "shared", "p/Null@1", "Discard@3"]


def test_error_in_library_names_its_file(click, tmp_path):
    (tmp_path / "parts.click").write_text("\nIdle -> Strip(x) -> Idle")
    assert "parts.click:2: Strip@2 :: Strip: LENGTH" in click.refusal("require(library parts.click)")


def test_crlf_byte_order_mark_and_accents(click, tmp_path):
    (tmp_path / "g.click").write_bytes("\ufeff// café\r\nIdle\r\n-> Strip(x) -> Discard\r\n".encode())
    assert click.run("g.click").stderr.startswith("g.click:3: Strip@2 :: Strip: LENGTH: expected an integer")


@pytest.mark.parametrize(
    ("graph", "cause"),
    [
        ("x :: Countr", "unknown element class 'Countr'; did you mean 'Counter'?"),
        ("source :: Idle; sourse -> Discard", "'sourse'; did you mean 'source'?"),
        ("Idle -> Queue(CAPACTY 5) -> Idle", "keyword CAPACTY; did you mean 'CAPACITY'?"),
        ("Idle -> Queue(1, 2) -> Idle", "too many arguments: '2'"),
        ("Idle -> Strip -> Idle", "LENGTH: required argument is missing"),
        ("Idle -> Strip(-1) -> Idle", "expected an integer from 0 to 4294967295"),
        ("Idle -> EtherEncap(1, 1:2:3:4:5, 1:2:3:4:5:6) -> Idle", "SRC: expected an Ethernet address"),
        ("Idle -> c :: Counter", "c :: Counter: output 0 is not connected"),
        ("Idle -> c :: Counter -> Idle; c[1] -> Idle", "c :: Counter has no output 1"),
        ("Idle -> Queue -> Queue -> Idle", "put an Unqueue between them"),
        ("Idle -> Tee -> Null -> Unqueue -> Idle", "put a Queue between them"),
        ("s :: InfiniteSource -> Discard; s -> Discard", "push output 0 is connected more than once"),
        ("Idle -> Queue -> d :: Discard; Idle -> Queue -> d", "pull input 0 is connected more than once"),
        ("a :: Idle; a :: Idle", "'a' is already declared, at config:2"),
        ("define($a 1, $a 2)", "$a is defined twice"),
        ("Idle -> -> Idle", "syntax error: expected an element, not '->'"),
        ("Idle -> Print(x\n\n", "this '(' is never closed"),
        ('Idle -> Print("x) -> Idle\n', "this quotation is never closed"),
        ("/* open\n", "this comment is never closed"),
        ("x :: { Idle\n", "this '{' is never closed"),
        ("Idle -> { $a | -> }(1, 2) -> Idle", "is used as (1, 2) with 1 input and 1 output"),
        ("Idle -> { input[1] -> output } -> Idle", "input 0 is unused"),
        ("Idle, Idle -> Idle, Idle", "use '=>'"),
        ("Idle[99999] -> Idle", "a port number from 0 to 4095"),
        ("require(package absent)", "cannot find 'absent.uo'"),
        ("FromDevice(lo, METHOD NETMAP) -> Discard", "does not support netmap"),
        ("Script(goto nowhere)", "there is no label 'nowhere'"),
        ("Script(TYPE SIGNAL HOP)", "expected a signal such as HUP, not 'HOP'"),
        ("Idle -> Classifier(12/080) -> Idle", "even number of hexadecimal digits"),
    ],
)
def test_errors_give_file_line_and_cause(click, graph, cause):
    first = click.refusal("// line 1\n" + graph, "--check").splitlines()[0]
    assert first.startswith("config:2: ")
    assert cause in first


def doubling(first, step):
    return first + "".join(step.format(this=n + 1, last=n) for n in range(60))


HUGE = {
    "nested more than 64": "{" * 100_000,
    "more than 100000 elements": doubling(
        "elementclass C0 {Idle}", "elementclass C{this} {{C{last}; C{last}}}"
    )
    + "C60",
    "expand": doubling("define($v0 xxxxxxxx)", "define($v{this} $v{last}$v{last})"),
    "more than 1000000 connections": "a :: Idle;" + "a[0-4095] => [0-4095]a;" * 1000,
    "larger than 16 MiB": " " * (17 << 20),
}


@pytest.mark.parametrize("cause", HUGE)
def test_limits(click, cause):
    result = click.run("--check", input=HUGE[cause])
    assert result.returncode == 1
    assert result.stderr.startswith("<stdin>:1: ")
    assert cause in result.stderr
