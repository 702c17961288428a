"""The Click language: what graphs mean, and how bad ones are refused."""

import os
import subprocess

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
        ("a[0,1] => [0]b", "a[0]->[0]b a[1]->[0]b"),
        ("a -> a; a[1,] => b, c", "a[0]->[0]a a[1]->[0]b a[2]->[0]c"),
        ("a[0-2] => []b, c", "a[0]->[0]b a[1]->[1]b a[2]->[0]c"),
        ("a[0x1], a -> b,;", "a[0]->[0]b a[1]->[0]b"),
        ("a -> (->) -> Null -> b", "Null@7[0]->[0]b a[0]->[0]Null@7"),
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
        ("define($a $b$c, $b $c, $c x); Idle -> Print($a) -> Idle", "xx"),
        ("define($a out); Idle -> { define($a in$a) -> Print($a) -> } -> Idle", "inout"),
        ("define($a p q r, $i 2); Idle -> Print(${a[$i]}${a[0]}${a[9]}${b[0]-z}) -> Idle", "rpz"),
        ('Idle -> Print(\n# 9 "other"\nx) -> Idle; require(compact_config)', "x"),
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
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.replace("note", "déjà vu").encode(),
        lambda text: text.replace("note", "déjà vu").encode("latin-1"),
    ],
    ids=["crlf", "cr", "bom", "utf-8", "latin-1"],
)
def test_untidy_files_mean_the_same(click, tmp_path, save):
    files = {
        "g.click": "require(library l.click) // note\n"
        'InfiniteSource("a\\\nb\nc", /* note */\n LIMIT $n, STOP true)\n-> P\n',
        "l.click": "define($n 2 // note\n)\nelementclass P { -> Print(x) -> Discard } // note",
    }
    for name, text in files.items():
        (tmp_path / name).write_bytes(save(text))
    assert click.run("g.click").stderr.split() == ["x:", "4", "|", "61620a63"] * 2


def test_libraries_may_require_each_other_and_the_graph(click, tmp_path):
    for name, other in ("ab", "bc", "ca"):
        (tmp_path / name).write_text(f"require(library ./{other}); {name} :: Idle")
    assert click.run("-q", "a", "-h", "list").stdout.split() == ["3", "c", "b", "a"]


def test_archive(click, tmp_path):
    library = "a-library-with-a-long-name.click"
    (tmp_path / "config").write_text(f"require(library {library}); x :: X")
    (tmp_path / library).write_text("elementclass X Idle")
    subprocess.run(["ar", "rc", "g.a", library, "config"], cwd=tmp_path, check=True)
    subprocess.run(["ar", "rc", "bare.a", library], cwd=tmp_path, check=True)
    (tmp_path / library).unlink()
    (tmp_path / "cut.a").write_bytes((tmp_path / "g.a").read_bytes()[:-9])
    assert click.run("-q", "g.a", "-h", "x.class").stdout == "Idle\n"
    assert click.run("bare.a").stderr == "bare.a:1: this archive has no member named 'config'\n"
    assert click.run("cut.a").stderr == "cut.a:1: this archive is damaged\n"


def test_unknown_classes_get_near_names_and_the_way_to_an_installed_click(click):
    first, second = click.refusal("Idle -> ThreadSafeQueue(9)\n-> Countr -> Discard").splitlines()
    assert first.startswith("config:1: unknown element class 'ThreadSafeQueue'; did you mean 'Queue'?")
    assert "installed Click" in first
    assert "--with-click=PREFIX" in first
    assert second.endswith("unknown element class 'Countr'; did you mean 'Counter'?")


def test_the_manual_s_example_runs(click, root):
    example = (root / "docs/language.md").read_text().split("```")[1].removeprefix("click")
    result = click.succeed(example, "--simtime")
    assert result.stdout == f"{result.stderr.count('sent')} packets\n" != "0 packets\n"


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
        ("Idle[0-2] => []Idle, []Idle", "only one list of ports in a connection can be left open"),
        ("Idle[0-2] => Idle, Idle", "3 outputs on its left but 2 inputs"),
        ("a/1 :: Idle", "no part of an element's name can be all digits"),
        ("Idle -> FromNetmapDevice(eth0)", "does not support netmap"),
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
    "variables here expand past": f"define($v {'x ' * 100_000}); Idle({'${v[0]}' * 100_000})",
    "or are nested more than 64 deep": "".join(f"define($v{n} $v{n + 1})" for n in range(50_000)),
    "expands to more than 64 MiB": "elementclass C {" + "$a | ||" * 20_000 + "}" + "C;" * 20_000,
    "larger than 16 MiB": " " * (17 << 20),
}


@pytest.mark.parametrize("cause", HUGE)
def test_limits(click, cause):
    result = click.run("--check", input=HUGE[cause])
    assert result.returncode == 1
    assert result.stderr.startswith("<stdin>:1: ")
    assert cause in result.stderr
