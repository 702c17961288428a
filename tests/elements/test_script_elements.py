"""Script and DriverManager, on every host."""

import pytest


def printed(host, graph, *options):
    result = host.run(graph, *options)
    assert result.returncode == 0, result.stderr
    return result.stdout.splitlines()


EXPRESSIONS = {
    "add 10 5 0x2": "17",
    "sub 10 5 2": "3",
    "mul 1.5 3": "4.5",
    "div 7 2": "3.5",
    "idiv 7 2": "3",
    "mod 7 3": "1",
    "rem 7.5 2": "1.5",
    "min 5 10 2": "2",
    "max 5 $(neg -11) 2": "11",
    "abs -4": "4",
    "eq 10 0xA": "true",
    "le 9 8": "false",
    "lt 10x 9x": "true",
    "not $(and true $(or false false))": "true",
    "nor false false": "true",
    "if $(gt 2 1) yes no": "yes",
    "in b a b": "true",
    'sprintf "%05d/%s" 127 x': "00127/x",
    "length abcde": "5",
    "first a b": "a",
    'unquote "a b"': "a b",
    "htons 1": "256",
    "random 7 7": "7",
    "readable c.count c.rate": "true",
    "writable c.count": "false",
}


def test_expressions(stock):
    prints = ", ".join(f"print $({expression})" for expression in EXPRESSIONS)
    lines = printed(stock, f"Idle -> c :: Counter -> Discard; DriverManager({prints})")
    assert dict(zip(EXPRESSIONS, lines, strict=True)) == EXPRESSIONS


def test_quotes_survive_substitution(stock):
    script = r"""set x "a\b", print "<$x>", setq y "a b", print "<$y>", print $x, print "${no-!}" """
    assert printed(stock, f"DriverManager({script})") == [r'<"a\b">', "<a b>", r'"a\b"', "!"]


def test_loop_with_define_and_compound(stock):
    graph = """define($LAST 2)
        { $step | DriverManager(set i 0, label top, print $i, set i $(add $i $step),
                                goto top $(le $i $LAST)) }(1)"""
    assert printed(stock, graph) == ["0", "1", "2"]


def test_driver_manager_counts_stops(stock):
    graph = """InfiniteSource(LIMIT 5, STOP true) -> c :: Counter -> Discard
        s :: InfiniteSource(LIMIT 2, STOP true, ACTIVE false) -> c
        DriverManager(pause, print c.count, write s.active true, pause, print c.count, stop, print "never")"""
    assert printed(stock, graph) == ["5", "7"]


def test_passive_script_takes_operands(stock):
    graph = """s :: Script(TYPE PASSIVE, export calls 0, set calls $(add $calls 1),
                           set a $(shift), return $a:$#:$2)
        DriverManager(print s.run x y z, write s.run, print s.calls, write s.set v 4, print s.get v)"""
    assert printed(stock, graph) == ["x:2:z", "2", "4"]


@pytest.mark.parametrize("path", ["s", "Queue -> s; s -> Unqueue"], ids=["push", "pull"])
def test_packet_script_chooses_outputs(stock, path):
    graph = f"""s :: Script(init n 0, set n $(add $n 1), goto exit $(eq $n 2), goto end $(gt $n 3), return 1);
        InfiniteSource(LIMIT 7) -> {path} -> a :: Counter -> Discard; s[1] -> b :: Counter -> Discard;
        DriverManager(label wait, wait 1ms, goto wait $(lt $(s.get n) 7), print a.count, print b.count)"""
    assert printed(stock, graph) == ["4", "2"]


def test_proxy_script_answers_any_handler(stock):
    graph = """p :: Script(TYPE PROXY, print "$0 $write $args", return $1);
        DriverManager(print p.look 1 2, write p.change 3)"""
    assert printed(stock, graph) == ["look false 1 2", "1", "change true 3"]


def test_signal_scripts_share_a_signal_and_can_catch_term(stock):
    graph = """a :: Script(TYPE SIGNAL USR1, export n 0, set n $(add $n 1));
        b :: Script(TYPE SIGNAL USR1 TERM, export n 0, set n $(add $n 1));
        DriverManager(set x $(kill USR1 $$), label one, wait 1ms, goto one $(lt $(add $(a.n) $(b.n)) 2),
                      set x $(kill TERM $$), label two, wait 1ms, goto two $(lt $(b.n) 2),
                      print a.n, print b.n)"""
    assert printed(stock, graph) == ["1", "2"]


def test_files(stock):
    graph = """Idle -> c :: Counter -> Discard;
        DriverManager(print >out "one", printn >>out c.count, print $(catq out), save c.count saved)"""
    assert printed(stock, graph) == [r'"one\n0"']
    assert (stock.folder / "saved").read_text() == "0\n"


def test_a_failed_instruction_is_reported_and_the_script_goes_on(stock):
    result = stock.run('DriverManager(write absent.reset, print "on")')
    assert (result.returncode, result.stdout.split()) == (0, ["on"])
    assert "absent" in result.stderr


@pytest.mark.parametrize(
    "graph",
    [
        "Script(TYPE PACKET)",
        "Idle -> Script(TYPE ACTIVE) -> Idle",
        "Script(TYPE SIGNAL HOP)",
        "Script(jump x)",
    ],
)
def test_refusals(stock, graph):
    assert stock.run(graph, "-q").returncode == 1


def test_endless_growth_and_endless_loops_are_stopped(bundled):
    result = bundled.run("DriverManager(set x ab, label more, set x $x$x, goto more)")
    assert "expand too far" in result.stderr
    assert "ended after 1000 jumps" in result.stderr
