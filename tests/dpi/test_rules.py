"""What rules mean, on tokens, at every split of the traffic; and what `flowkeel ids compile` says of them."""

import gzip
import json
import re
import ssl
from contextlib import suppress
from dataclasses import replace
from itertools import count
from random import Random

import pytest

from flowkeel.ids.compiler import Sources, compile_rules
from flowkeel.ids.expansion import expand
from flowkeel.ids.model import Regex
from flowkeel.ids.scan import scanned
from flowkeel.ids.tokens import Format
from flowkeel.rules.sources import Source

from .conversations import CLIENT, SERVER, VARIABLES, Conversation, by_conversation, write_conversations


def say(*texts):
    """The client and the server take turns."""
    return Conversation(tuple((number % 2, text) for number, text in enumerate(texts)))


def get(uri=b"/", fields=b"Host: a.example\r\n"):
    return b"GET %s HTTP/1.1\r\n%s\r\n" % (uri, fields)


def chunked(*parts):
    return b"Transfer-Encoding: chunked\r\n\r\n" + b"".join(
        b"%x\r\n%s\r\n" % (len(p), p) for p in (*parts, b"")
    )


def zipped(body):
    body = gzip.compress(body, mtime=0)
    return b"HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body)


def client_hello(name):
    sent = ssl.MemoryBIO()
    with suppress(ssl.SSLWantReadError):
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).wrap_bio(ssl.MemoryBIO(), sent, False, name).do_handshake()
    return sent.read()


SPACED = b"HTTP/1.1 200 OK\r\nContent-Length: 8\r\n\r\n\r\n<gap>\r"
POST = b"POST / HTTP/1.1\r\nHost: a\r\n"
# A rule's options, its protocol in BlindBox's terms, what it matches, and what it does not.
CASES = [
    ('flow:to_client; file_data; content:"|0d 0a|<gap>|0d|";', 1, [say(get(), SPACED)], []),
    (
        'content:"attack at dawn";',
        1,
        [say(b"we attack at dawn!")],
        [say(b"attack at dusk"), say(b"attack a", b"t dawn")],
    ),
    ('content:"MiXed|00 ff|"; nocase;', 1, [say(b"..mIxED\0\xff")], [say(b"mixed\0\xfe")]),
    (
        'content:"abcdefgh12345678zyxw";',
        1,
        [say(b"abcdefgh12345678zyxw")],
        [say(b"abcdefgh12345678 efgh12345678zyxw")],
    ),
    (
        'content:"near"; offset:2; depth:5;',
        2,
        [say(b"..near"), say(b"...near")],
        [say(b".near"), say(b"....near")],
    ),
    (
        'content:"left"; content:"right"; distance:1; within:6;',
        2,
        [say(b"left right"), say(b"left....left..right")],
        [say(b"leftright"), say(b"left...right"), say(b"right left")],
    ),
    ('content:"user"; content:!"root"; within:6;', 2, [say(b"user guest now")], [say(b"user root now")]),
    ('content:"reply"; flow:to_client;', 1, [say(b"?", b"a reply")], [say(b"a reply")]),
    (r'pcre:"/cmd=(exec|eval)[12]/";', 2, [say(b"cmd=eval2")], [say(b"cmd=eval3")]),
    (
        r'content:"zq-token="; pcre:"/^\d+x/R";',
        3,
        [say(b"zq-token=123x")],
        [say(b"zq-token=12y3x"), say(b"123x")],
    ),
    ('content:"qzjxkvwq"; content:"!"; distance:0;', 3, [say(b"qzjxkvwq..!")], [say(b"!qzjxkvwq")]),
    (
        'content:"/etc/shadow"; http_uri;',
        1,
        [say(get(b"/etc/x/../%73hadow"))],
        [say(get(fields=b"A: /etc/shadow\r\n"))],
    ),
    ('http.uri; content:".cgi"; endswith;', 2, [say(get(b"/a") + get(b"/a.cgi"))], [say(get(b"/a.cgi/b"))]),
    (
        'http.method; content:"PUT"; http.uri; content:"/vault";',
        2,
        [say(get(b"/vault").replace(b"GET", b"PUT"))],
        [say(get(b"/vault") + get().replace(b"GET", b"PUT"))],
    ),
    (
        'http.request_body; content:"payroll";',
        1,
        [say(POST + chunked(b"pay", b"roll"))],
        [say(POST + chunked(b"pay"))],
    ),
    (
        'flow:to_client; file_data; content:"<evil>";',
        1,
        [say(get(), zipped(b"an <evil> page"))],
        [say(get(), zipped(b"evil"))],
    ),
    (
        'tls.sni; content:"bad.example";',
        1,
        [say(client_hello("www.bad.example"))],
        [say(client_hello("good.example"))],
    ),
]


@pytest.fixture
def compiled(tmp_path):
    def run(rules="", blocked="", watermarks="", **form):
        for name, text in enumerate((rules, blocked, watermarks)):
            (tmp_path / str(name)).write_text(text)
        sources = Sources(*([Source.read(tmp_path / str(name))] for name in range(3)))
        return compile_rules(sources, Format(**form), VARIABLES)

    return run


@pytest.fixture
def judge(tmp_path):
    """For each conversation, the different lists of sids that its splits raise."""

    def run(compilation, conversations, *, split=True):
        ports = count(1024)
        groups = [[whole, *(whole.splits() if split else ())] for whole in conversations]
        groups = [[replace(each, client=(each.client[0], next(ports))) for each in group] for group in groups]
        capture = write_conversations(tmp_path / "in.pcap", (each for group in groups for each in group))
        with scanned(capture, compilation.enforced(probable_cause=True), compilation) as (alerts, _):
            found = by_conversation(alerts.read_text())
        return [{tuple(found[each.ends]) for each in group} for group in groups]

    return run


def rules(*options):
    return "".join(
        f"alert tcp any any -> any any ({each} sid:{sid};)\n" for sid, each in enumerate(options, 1)
    )


@pytest.mark.parametrize("token_bits", [64, 40])
def test_rules_match_what_they_say_at_every_split(compiled, judge, token_bits):
    compilation = compiled(rules(*(case[0] for case in CASES)), token_bits=token_bits)
    assert [each.protocol for each in compilation.rulings] == [case[1] for case in CASES]
    wanted = [(each, {(sid,)}) for sid, case in enumerate(CASES, 1) for each in case[2]]
    wanted += [(each, {()}) for case in CASES for each in case[3]]
    conversations = [each for each, _ in wanted]
    assert [*zip(conversations, judge(compilation, conversations), strict=True)] == wanted


def test_delimiter_tokens_find_keywords_that_stand_between_delimiters(compiled, judge):
    words = [b"login.php?user=admin", b"a-b-c-d-e-f-g-h-i-j-k-l", b"uninterruptedlongkeyword", b"x=1&y"]
    compilation = compiled(rules(*(f'content:"{word.decode()}";' for word in words)), tokens="delimiter")
    around = [say(text % word) for word in words for text in (b"%s", b"see /%s now")]
    assert judge(compilation, around) == [{(sid,)} for sid in range(1, 5) for _ in range(2)]
    assert judge(compilation, [say(b" %s " % word[:-1]) for word in words]) == [{()}] * 4


def test_flow_bits_pass_rules_and_thresholds(compiled, judge):
    text = rules(
        'content:"hello"; flowbits:set,greeted; flowbits:noalert;',
        'content:"secret"; flow:to_client; flowbits:isset,greeted;',
        'content:"knock"; threshold:type threshold, track by_src, count 3, seconds 60;',
    )
    compilation = compiled(text + 'pass tcp any any -> any any (content:"trusted"; sid:4;)')
    talks = [say(b"hello", b"secret"), say(b"hullo", b"secret"), say(b"trusted hello", b"secret")]
    assert judge(compilation, talks) == [{(2,)}, {()}, {()}]
    assert judge(compilation, [say(b"knock")] * 7, split=False) == [{()}, {()}, {(3,)}] * 2 + [{()}]


def test_a_rule_s_matches_must_lie_within_the_window(compiled, judge):
    compilation = compiled(rules('content:"first"; content:"second"; distance:0;'), window=4096)
    talks = [say(b"first" + bytes(gap) + b"second") for gap in (4000, 10_000)]
    assert judge(compilation, talks, split=False) == [{(1,)}, {()}]


def test_a_block_list_names_hosts_paths_and_both(compiled, judge):
    listed = "0.0.0.0 localhost ads.example # as in a hosts file\nhttps://News.example/gossip/*\n/adults/\nbücher.example\n"
    visits = {
        (b"ADS.example:80", b"/"): (1,),
        (b"x.ads.example.", b"/y"): (1,),
        (b"news.example", b"//a/../Gossip/x"): (2,),
        (b"any.example", b"/%61dults/"): (3,),
        (b"xn--bcher-kva.example", b"/"): (4,),
        (b"bads.example", b"/"): (),
        (b"ads.example.org", b"/ads.example/"): (),
        (b"news.example", b"/world/gossip/adults/"): (),
    }
    talks = [say(get(uri, b"Host: %s\r\n" % host)) for host, uri in visits] + [
        say(client_hello("x.ads.example"))
    ]
    assert judge(compiled(blocked=listed), talks) == [{sids} for sids in (*visits.values(), (1,))]


def test_a_watermark_is_found_under_http_s_codings(compiled, judge):
    talks = [
        say(b"a top secret plan"),
        say(get(b"/?q=top%20secret")),
        say(POST + chunked(b"top s", b"ecret")),
    ]
    talks.append(Conversation(((CLIENT, b"top "), (SERVER, b"secret"))))
    assert judge(compiled(watermarks="# marks\n  top secret \n"), talks) == [{(2,)}] * 3 + [{()}]


def test_an_expansion_matches_where_its_expression_does():
    random, expanded = Random(1), 0

    def pattern(depth):
        atoms = ["a", "b", "C", "[ab]", r"\x63", r"\.", "[^ab]", "."]
        parts = [
            f"(?:{pattern(depth - 1)}|{pattern(depth - 1)})"
            if depth and random.random() < 0.3
            else random.choice(atoms)
            for _ in range(random.randint(1, 3))
        ]
        return "".join(part + random.choice(["", "", "", "", "?", "{2}", "{1,2}", "+"]) for part in parts)

    def holds(keyword, text):
        start, end = b"^" * keyword.at_start, rb"\Z" * keyword.at_end
        return bool(re.search(start + re.escape(keyword.text) + end, text, re.I * keyword.nocase))

    for _ in range(1000):
        source = (random.choice(["", "^"]) + pattern(2) + random.choice(["", "$"])).encode()
        flags = random.choice(["", "i"])
        expansion = expand(Regex(source, flags))
        expanded += bool(expansion.keywords)
        for text in (bytes(random.choices(b"aabbcC.\n", k=random.randint(0, 6))) for _ in range(40)):
            matches = bool(re.search(source, text, re.I * bool(flags)))
            assert not matches or all(holds(each, text) for each in expansion.needed), (source, flags, text)
            if expansion.keywords:
                assert any(holds(each, text) for each in expansion.keywords) == matches, (source, flags, text)
    assert expanded > 150


def test_compile_reports_on_every_rule_of_an_untidy_file(flowkeel, tmp_path):
    text = "\ufeff# comment\r\nportvar WEB [80,8080]\r\n\r\n"
    text += r'  alert tcp any any -> any $WEB (msg:"a \"b\"\; c"; ' + "\\\r\n"
    text += '  content:"attack"; sid:10)\r\n'
    text += rules(
        r'content:"qzjxkvwq"; pcre:"/a.*b/";', 'content:"attack"; byte_test:1,>,1,0;', 'pcre:"/(/";'
    )
    (tmp_path / "a.rules").write_text(text + 'alert udp any any -> any 53 (content:"attack"; sid:11;)')
    report = json.loads(flowkeel("ids", "compile", "a.rules", "--json").stdout)
    assert [report[key] for key in ("total", "exact", "probable_cause", "unsupported")] == [5, 1, 1, 3]
    assert [(each["line"], each["sid"]) for each in report["rules"]] == [
        (4, 10),
        (6, 1),
        (7, 2),
        (8, 3),
        (9, 11),
    ]
    assert report["rules"][0]["msg"] == 'a "b"; c'
    causes = ["no short list of keywords", "byte_test", "PCRE2 refuses", "not udp"]
    assert all(cause in each["reason"] for cause, each in zip(causes, report["rules"][1:], strict=True))
    assert "a.rules:9: sid 11: unsupported: only TCP" in flowkeel("ids", "compile", "a.rules").stdout


@pytest.mark.parametrize(
    ("options", "text", "cause"),
    [
        (
            [],
            'alert tcp any any -> any any (content:"a"; sid:1;',
            "bad:2: the rule's options must be between",
        ),
        ([], "this is no rule", "bad:2: expected an action"),
        (["--block"], "two words", "bad:2: expected one site"),
        (["--watermarks"], "short", "bad:2: a watermark needs at least 8 bytes"),
        (["--lengths", "4,17"], "", "from 1 to 16"),
    ],
)
def test_bad_input_is_refused_with_its_line(flowkeel, tmp_path, options, text, cause):
    (tmp_path / "bad").write_text(f"# first\n{text}\n")
    result = flowkeel("ids", "compile", *options, "bad")
    assert (result.returncode, result.stdout) == (2, "")
    assert cause in result.stderr
