"""Cuts keywords into pieces of one token each, and chooses the piece that may open a flow."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from flowkeel.errors import InputError
from flowkeel.ids.model import Keyword

LONGEST_TOKEN = 16
_SHORT_FIELDS = ("http.method", "http.stat_code")
"""Their usual values have three bytes, and tell little."""

_ORDINARY = b"""\
GET / HTTP/1.1\r\nHost: www.\r\nConnection: keep-alive\r\nConnection: close\r\nAccept: */*\r\n\r\n\
POST /index.html HTTP/1.0\r\nHEAD /index.php?id= PUT /api/v1/ \
OPTIONS /images/ DELETE /static/ /login /search?q=\r
User-Agent: Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko) \
Chrome/ Safari/537.36\r
User-Agent: Mozilla/5.0 (X11; Linux x86_64; rv: Gecko/20100101 Firefox/\r\nUser-Agent: curl/\r
User-Agent: Mozilla/4.0 (compatible; MSIE (Macintosh; Intel Mac OS X (iPhone; CPU iPhone OS (Linux; Android\r
Accept: text/html,application/xhtml+xml,application/xml;q=0.9,image/avif,image/webp,*/*;q=0.8\r
Accept-Encoding: gzip, deflate, br\r\nAccept-Language: en-US,en;q=0.5\r\nReferer: http://www. https://www.\r
Cookie: session=\r\nAuthorization: Basic \r\nAuthorization: Bearer \r\nRange: bytes=0-\r\nOrigin: http\r
Content-Type: application/x-www-form-urlencoded\r\nContent-Type: multipart/form-data; boundary=--------\r
Content-Disposition: form-data; name="file"; filename="\r\nContent-Length: 0\r\nIf-Modified-Since: \r
HTTP/1.1 200 OK\r\nServer: nginx\r\nServer: Apache\r\nDate: GMT\r\nHTTP/1.1 404 Not Found\r\n\
HTTP/1.1 302 Found\r
Content-Type: text/html; charset=utf-8\r\nContent-Type: application/json\r\nContent-Type: image/png\r
Transfer-Encoding: chunked\r\nContent-Encoding: gzip\r\nCache-Control: no-cache max-age=\r\nLocation: http\r
Set-Cookie: Path=/\r\nLast-Modified: \r\nETag: "\r\nVary: Accept-Encoding\r\n301 304 403 500 \
.com\r\n.org\r\n.net\r
<!DOCTYPE html><html><head><title></title><meta name="<link rel="stylesheet" href="</head>\
<body><div class="
<script type="text/javascript" src="</script><a href="\
<img src="<form action="<input type="text" value="</body></html>
function() { return this. var document. window. .html .php .asp .aspx .jsp .css .json .png .jpg .gif
 the and that with from this have for \0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0                """.lower()


@dataclass(frozen=True)
class Format:
    lengths: tuple[int, ...] = (4, 8, 16)
    tokens: Literal["window", "delimiter"] = "window"
    token_bits: int = 64
    window: int = 32 << 10
    """How far apart a rule's matches may be, in a body or the payload."""

    def __post_init__(self) -> None:
        if not self.lengths or not all(1 <= length <= LONGEST_TOKEN for length in self.lengths):
            raise InputError(f"a token's length is from 1 to {LONGEST_TOKEN}")
        if self.token_bits not in range(16, 65, 8):
            raise InputError("a token has 16, 24, 32, 40, 48, 56 or 64 bits")
        if not 1 << 10 <= self.window <= 1 << 20:
            raise InputError("the window is from 1024 to 1048576 bytes")


@dataclass(frozen=True, order=True)
class Stream:
    buffer: str
    length: int
    nocase: bool
    trigger: bool = False


@dataclass(frozen=True, order=True)
class Piece:
    stream: Stream
    text: bytes


def pieces_of(keyword: Keyword, buffer: str, form: Format) -> list[tuple[Piece, int]]:
    """With their offsets; none if it is too short. Shorter pieces would tell the provider more."""
    lengths = (*form.lengths, 3) if buffer in _SHORT_FIELDS else form.lengths
    if not (length := max((each for each in lengths if each <= len(keyword.text)), default=0)):
        return []
    text, offsets = _folded(keyword), [0]
    while (covered := offsets[-1] + length) < len(text):
        starts = range(min(covered, len(text) - length), 0, -1)
        offsets.append(next(at for at in starts if _is_sent(text, at, length, form)))
    stream = Stream(buffer, length, keyword.nocase)
    return [(Piece(stream, text[at : at + length]), at) for at in offsets]


def best_trigger(keyword: Keyword, buffer: str, form: Format) -> tuple[int, Piece] | None:
    """With a score for its rarity. None if every piece of it would be in ordinary traffic."""
    return max(_triggers(keyword, buffer, form), default=None)


def _triggers(keyword: Keyword, buffer: str, form: Format) -> Iterator[tuple[int, Piece]]:
    text = _folded(keyword)
    length = max((each for each in form.lengths if each <= len(text)), default=0)
    for at in range(len(text) - length + 1 if length else 0):
        window = text[at : at + length]
        if _is_sent(text, at, length, form) and window.lower() not in _ORDINARY:
            grams: Sequence[bytes] = [window[first : first + 3].lower() for first in range(length - 2)]
            rarity = length + 2 * len({gram for gram in grams if gram not in _ORDINARY})
            yield rarity, Piece(Stream(buffer, length, keyword.nocase, trigger=True), window)


def _folded(keyword: Keyword) -> bytes:
    return keyword.text.lower() if keyword.nocase else keyword.text


def _is_sent(text: bytes, at: int, length: int, form: Format) -> bool:
    """Whether a sender makes a token of this window, when the keyword stands between delimiters."""

    def is_delimiter(place: int) -> bool:
        return text[place] < 0x80 and not text[place : place + 1].isalnum()

    def is_boundary(place: int) -> bool:
        return place in (0, len(text)) or is_delimiter(place - 1) or is_delimiter(place)

    if form.tokens == "window" or is_boundary(at) or is_boundary(at + length):
        return True
    return not any(map(is_delimiter, range(at, at + length)))
