"""The names that rules have for the parts of traffic, and which side sends each."""

from flowkeel.ids.model import BOTH_SIDES, PAYLOAD, REQUEST_BODY, RESPONSE_BODY, Side

_REQUEST = "method uri uri.raw request_line host host.raw user_agent referer accept accept_enc accept_lang"
_RESPONSE = "response_line stat_code stat_msg location server"
_EITHER = "protocol header header.raw header_names cookie connection content_len content_type"

SENDERS: dict[str, frozenset[Side]] = {
    PAYLOAD: BOTH_SIDES,
    **{f"http.{name}": BOTH_SIDES for name in _EITHER.split()},
    **{f"http.{name}": frozenset({"client"}) for name in _REQUEST.split()},
    **{f"http.{name}": frozenset({"server"}) for name in _RESPONSE.split()},
    REQUEST_BODY: frozenset({"client"}),
    RESPONSE_BODY: frozenset({"server"}),
    "tls.sni": frozenset({"client"}),
}

FILE_DATA = "file.data"

MODIFIERS = {
    **{
        f"http_{name}": f"http.{name}" for name in ("method", "uri", "header", "cookie", "host", "user_agent")
    },
    **{f"http_raw_{name}": f"http.{name}.raw" for name in ("uri", "header", "host")},
    "http_stat_code": "http.stat_code",
    "http_stat_msg": "http.stat_msg",
    "http_client_body": REQUEST_BODY,
    "http_server_body": RESPONSE_BODY,
}
"""These follow the content that they are for, except in Snort 3."""

STICKY = {
    **{name.replace(".", "_"): name for name in SENDERS if name.replace(".", "_") not in MODIFIERS},
    **{name: name for name in SENDERS},
    **dict.fromkeys(("pkt_data", "raw_data"), PAYLOAD),
    **dict.fromkeys(("file_data", FILE_DATA), FILE_DATA),
}
"""These come before it."""
del STICKY[PAYLOAD]

REGEX_FLAGS = {
    "U": "http.uri",
    "I": "http.uri.raw",
    "H": "http.header",
    "D": "http.header.raw",
    "M": "http.method",
    "C": "http.cookie",
    "S": "http.stat_code",
    "Y": "http.stat_msg",
    "V": "http.user_agent",
    "W": "http.host",
    "Z": "http.host.raw",
    "P": REQUEST_BODY,
    "Q": RESPONSE_BODY,
}

_NUMBERED = """request_body response_body method uri uri.raw request_line response_line protocol stat_code
stat_msg header header.raw header_names cookie host host.raw user_agent referer accept accept_enc accept_lang
connection content_len content_type location server"""
NUMBERS = (PAYLOAD, *(f"http.{name}" for name in _NUMBERED.split()), "tls.sni", "site")
"""As in lib/flowkeel/dpi/tokens/format.hh. A stream's key depends on its buffer's number."""
