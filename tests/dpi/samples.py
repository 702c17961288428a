"""Makes traffic that is meant to match a rule, and traffic that nearly does. Suricata says which do."""

import re
import re._parser as regex_parser
import string
import warnings
from contextlib import suppress
from dataclasses import replace
from ipaddress import IPv4Address
from urllib.parse import quote_from_bytes

from flowkeel.ids.model import PAYLOAD, REQUEST_BODY, RESPONSE_BODY
from flowkeel.rules.ranges import contains

from .conversations import CLIENT, SERVER, Conversation

FILLER = b"q"
PLAIN = (string.ascii_letters + string.digits + " =/.-_&:;,\n").encode()
MAPPED = 0xFFFF << 32


def example_of(regex, random):
    """Some text that it probably matches."""

    def allows(items, byte):
        def one(kind, value):
            if kind.name == "CATEGORY":
                name = value.name.removeprefix("CATEGORY_")
                letter = name.removeprefix("NOT_")[0]
                return re.match(
                    rb"\%b" % (letter if "NOT" in name else letter.lower()).encode(), bytes([byte])
                )
            return value[0] <= byte <= value[1] if kind.name == "RANGE" else value == byte

        return any(one(*item) for item in items if item[0].name != "NEGATE") != (items[0][0].name == "NEGATE")

    def make(items):
        text = b""
        for kind, value in items:
            if kind.name == "LITERAL":
                text += bytes([value])
            elif kind.name in ("ANY", "NOT_LITERAL"):
                text += FILLER
            elif kind.name == "IN":
                choices = [byte for byte in PLAIN[:-1] if allows(value, byte)][:3]
                text += bytes([random.choice(choices or [b for b in range(256) if allows(value, b)])])
            elif kind.name == "BRANCH":
                text += make(random.choice(value[1]))
            elif kind.name == "SUBPATTERN":
                text += make(value[3])
            elif kind.name.endswith("REPEAT"):
                text += b"".join(make(value[2]) for _ in range(min(value[0] + random.randrange(2), value[1])))
        return text

    with suppress(re.error), warnings.catch_warnings(action="ignore"):
        return make(regex_parser.parse(regex.pattern))
    return b""


def buffer_texts(checks, random, spoiled=None, manner=None):
    """The check with the number `spoiled` is made to fail, in that manner."""
    texts, cursors = {}, {}
    for number, check in enumerate(checks):
        how = manner if number == spoiled else None
        buffer = "http.header" if how == "elsewhere" else check.buffer
        text = texts.setdefault(buffer, b"/" if "uri" in buffer and not starts_itself(check) else b"")
        base = cursors.get(buffer, 0) if check.relative else 0
        if not check.keywords and not check.regex:
            size = (check.low - 1 if check.high is None else check.high + 1) if how else check.low
            texts[buffer] = text.ljust(base + size, FILLER)
            continue
        if check.negated and how != "present":
            continue
        word = example_of(check.regex, random) if check.regex else random.choice(check.keywords).text
        word = spoil(word, how, random)
        if check.regex and word.lower() in text.lower() and not check.relative:
            continue
        at = max(base + check.low, len(text))
        if check.high is not None and (how in ("late", "last") or at + len(word) > base + check.high):
            at = max(base + check.high - len(word) + (how == "late"), 0)
        at = max(base + check.low - 1, 0) if how == "early" else at
        if (
            buffer == "http.header"
            and not check.relative
            and re.match(rb"[\w-]+:", word)
            and text[-2:] not in b"\r\n"
        ):
            text, at = text + b"\r\n", at + 2
        texts[buffer] = text.ljust(at, FILLER)[:at] + word + text[at + len(word) :]
        cursors[buffer] = at + len(word)
    return texts


def starts_itself(check):
    return bool(check.keywords) and check.keywords[0].text.startswith(b"/")


def spoil(word, how, random):
    if how == "changed" and word:
        at = random.randrange(len(word))
        return word[:at] + (b"z" if word[at : at + 1] not in b"zZ" else b"y") + word[at + 1 :]
    return word.swapcase() if how == "case" else word


def header_lines(text):
    """Keeps the bytes, and adds what makes lines of them."""
    lines = [line for line in re.split(rb"\r?\n|\r", text) if line]
    named = (
        line if re.match(rb"[\w-]+: ", line) else re.sub(rb"^([\w-]+):|^", name_for, line, count=1)
        for line in lines
    )
    return b"".join(with_value(line.replace(b"\0", b"")) + b"\r\n" for line in named)


def with_value(line):
    """Suricata gives up on a request with no Base64 for its password."""
    return line + (b"cTpx" if line.endswith(b" ") else b"")


def name_for(match):
    return match[1] + b": " if match[1] else b"X-Note: "


def segments_of(texts, side):
    if list(texts) == [PAYLOAD]:
        return ((side, texts[PAYLOAD] + b"\r\n"),)

    def message(first_line, own, body):
        fields = (
            header_lines(texts.get("http.header", b"") + texts.get("http.header.raw", b"")) if own else b""
        )
        if own and "http.cookie" in texts:
            fields += header_lines(
                (b"Cookie: " if side == CLIENT else b"Set-Cookie: ") + texts["http.cookie"]
            )
        body = texts.get(body, b"") + (texts.get(PAYLOAD, b"") if own else b"")
        fields = re.sub(
            rb"(?i)(?<=content-length: ).*\D.*(?=\r)", lambda m: b"%0*d" % (len(m[0]), len(body)), fields
        )
        length = b"" if b"content-length:" in fields.lower() else b"Content-Length: %d\r\n" % len(body)
        return (
            first_line
            + b"\r\n"
            + fields
            + (length if body or first_line[:4] == b"HTTP" else b"")
            + b"\r\n"
            + body
        )

    path, mark, query = texts.get("http.uri", b"/").partition(b"?")
    uri = (
        quote_from_bytes(path, "/=&;:,@!$'()*+[]~").encode()
        + mark
        + quote_from_bytes(query, "/=&;:,?[]+").encode()
    )
    uri += re.sub(rb"\s", b"", texts.get("http.uri.raw", b""))
    method = texts.get("http.method", b"POST" if REQUEST_BODY in texts else b"GET")
    status = texts.get("http.stat_code", b"200")
    return (
        (CLIENT, message(b"%b %b HTTP/1.1" % (method, uri), side == CLIENT, REQUEST_BODY)),
        (SERVER, message(b"HTTP/1.1 %b OK" % status, side == SERVER, RESPONSE_BODY)),
    )


class Addresses:
    """Gives each conversation hosts of its own where the rule allows, so that thresholds keep them apart."""

    def __init__(self, variables):
        self._variables, self._count = variables, 0

    def place(self, conversation, header, side, *, same_hosts_as=None):
        self._count += 1
        sender = self._end(header.source, header.source_ports, side)
        receiver = self._end(header.destination, header.destination_ports, 1 - side)
        client, server = (sender, receiver) if side == CLIENT else (receiver, sender)
        if same_hosts_as:
            client, server = (same_hosts_as.client[0], client[1]), same_hosts_as.server
        return replace(conversation, client=client, server=server)

    def _end(self, addresses, ports, side):
        addresses, ports = self._variables.addresses(addresses), self._variables.ports(ports)
        hosts = (
            MAPPED + int(IPv4Address(base)) + 2 * self._count + side for base in ("10.0.0.0", "100.64.0.0")
        )
        host = next((each for each in hosts if contains(addresses, each)), addresses[0][0])
        wanted = (30000 + self._count % 30000, 80)[side]
        return str(IPv4Address(host - MAPPED)), wanted if contains(ports, wanted) else max(ports[0][0], 1)


def samples_for(rule, random):
    """The side that sends them, the one that should match, and the near misses."""
    side = CLIENT if "client" in rule.sides else SERVER
    choices = [(None, None)]
    for number, check in enumerate(rule.checks):
        manners = ["present"] if check.negated else ["changed"]
        manners += ["late", "last"] if check.high is not None and check.keywords else []
        choices += [(number, manner) for manner in manners + ["early"] * (check.low > 0)]
    choices += [(random.randrange(len(rule.checks)), manner) for manner in ("case", "elsewhere")]
    made = (Conversation(segments_of(buffer_texts(rule.checks, random, *each), side)) for each in choices)
    return side, list(dict.fromkeys(made))
