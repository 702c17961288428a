"""Reads the values of a rule's options. Each function raises UnsupportedError."""

import re

from flowkeel.ids.buffers import REGEX_FLAGS
from flowkeel.ids.model import Regex, Threshold, UnsupportedError

_LARGEST = 1 << 24
_TRACKS = ("by_src", "by_dst", "by_both", "by_rule", "by_flow")


def number(option: str, text: str, low: int = 0, high: int = _LARGEST) -> int:
    if not re.fullmatch(r"[+-]?[0-9]{1,10}", text := text.strip(' "')) or not low <= int(text) <= high:
        raise UnsupportedError(f"{option} needs a number from {low} to {high}, not {text[:40]!r}")
    return int(text)


def unquoted(text: str) -> str:
    return re.sub(r"\\(.)", r"\1", text.removeprefix('"').removesuffix('"'))


def content(value: str) -> tuple[bool, bytes, list[tuple[str, str]]]:
    """Whether it is negated, its bytes, and the modifiers that Snort 3 puts after commas."""
    match = re.fullmatch(r'(!?)\s*"((?:\\[";:\\|]|[^"\\\ufffd])+)"\s*(?:,(.*))?', value)
    if not match:
        raise UnsupportedError(
            'content must be quoted UTF-8 text, with a backslash only before one of ";:\\|'
        )
    parts = re.findall(r"\\.|\|[^|]*\||.", match[2])
    try:
        data = b"".join(
            bytes.fromhex("".join(part[1:-1].split()) or "?") if part[0] == "|" else part[-1].encode()
            for part in parts
        )
    except ValueError:
        raise UnsupportedError("content needs pairs of hexadecimal digits between its bars") from None
    modifiers = (item.strip().partition(" ") for item in (match[3] or "").split(","))
    return bool(match[1]), data, [(name.lower(), rest) for name, _, rest in modifiers if name]


def pcre(value: str) -> tuple[bool, Regex, bool, str | None]:
    """Whether it is negated, the expression, whether it is relative, and the buffer that its flags name."""
    match = re.fullmatch(r'(!?)\s*"(!?)/([^\ufffd]+)/([A-Za-z]*)"', value)
    if not match:
        raise UnsupportedError('pcre must be "/PATTERN/FLAGS", in UTF-8')
    flags = set(match[4])
    buffers = [REGEX_FLAGS[flag] for flag in flags & REGEX_FLAGS.keys()]
    if unknown := flags - {*"ismxAEGRBO", *REGEX_FLAGS}:
        raise UnsupportedError(f"the pcre flag {min(unknown)} is not supported")
    if len(buffers) > 1:
        raise UnsupportedError("a pcre's flags name two buffers")
    regex = Regex(match[3].encode(), "".join(sorted(flags & {*"ismxAEG"})))
    return bool(match[1] or match[2]), regex, "R" in flags, buffers[0] if buffers else None


def size(option: str, text: str) -> tuple[int, int | None]:
    """The least and the greatest."""
    if match := re.fullmatch(r"(.+?)(<=?>)(.+)", text):
        margin = 1 if match[2] == "<>" else 0
        return number(option, match[1]) + margin, number(option, match[3]) - margin
    sign = text[: len(text) - len(text.lstrip("<>="))]
    bound = number(option, text[len(sign) :])
    bounds = {"<": (0, bound - 1), "<=": (0, bound), ">": (bound + 1, None), ">=": (bound, None)}
    return bounds.get(sign, (bound, bound))


def threshold(option: str, value: str) -> Threshold:
    words = (item.lower().split() for item in value.split(","))
    given = {each[0]: each[1] for each in words if len(each) == 2}
    kind = option if option == "detection_filter" else given.get("type")
    if kind not in (option, "limit", "both") or given.get("track") not in _TRACKS:
        raise UnsupportedError(f"{option} needs a known type, and to track one of {', '.join(_TRACKS)}")
    count, seconds = (number(f"{option}'s {key}", given.get(key, ""), 1) for key in ("count", "seconds"))
    return Threshold(kind, given["track"], count, seconds)
