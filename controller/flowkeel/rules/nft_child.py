"""Runs alone in a new network namespace: has libnftables load a file there, and prints the rule set as JSON.

Arguments: the file, the identity of the namespace to stay out of, the path of `ip`, and interfaces to make.
It imports little, because it starts once for each file.
"""

import ctypes
import os
import sys

_OUTPUT_JSON = 1 << 4
_MISSING = "Error: Interface does not exist"
NO_LIBRARY, REFUSED = 3, 4


def _run(library: ctypes.CDLL, function: str, argument: str, flags: int) -> tuple[bool, str]:
    # It is never freed: a table with the flag `owner` would go with it.
    context = ctypes.c_void_p(library.nft_ctx_new(0))
    library.nft_ctx_buffer_output(context)
    library.nft_ctx_buffer_error(context)
    library.nft_ctx_output_set_flags(context, flags)
    good = getattr(library, function)(context, os.fsencode(argument)) == 0
    text = (library.nft_ctx_get_output_buffer if good else library.nft_ctx_get_error_buffer)(context)
    return good, text.decode(errors="replace")


def _missing_interfaces(errors: str) -> set[str]:
    """An error is three lines: the message, the source, and marks under the culprit."""
    lines = errors.split("\n")
    return {
        source[marks.find("^") : marks.rfind("^") + 1].strip('"')
        for message, source, marks in zip(lines, lines[1:], lines[2:], strict=False)
        if message.endswith(_MISSING)
    }


def main(file: str, forbidden: str, ip: str, *interfaces: str) -> int:
    if str(os.stat("/proc/self/ns/net").st_ino) == forbidden:  # noqa: PTH116 - pathlib is slow to import
        raise SystemExit("this is not a new network namespace")
    try:
        library = ctypes.CDLL("libnftables.so.1")
    except OSError:
        return NO_LIBRARY
    library.nft_ctx_new.restype = ctypes.c_void_p
    library.nft_ctx_get_output_buffer.restype = library.nft_ctx_get_error_buffer.restype = ctypes.c_char_p
    # A host's name must fail at once, and not go to a resolver by way of some daemon's socket.
    if configure := getattr(ctypes.CDLL(None), "__nss_configure_lookup", None):
        configure(b"hosts", b"none")

    made, wanted = {"lo"}, set(interfaces)
    while True:
        for name in wanted - made:
            os.spawnv(os.P_WAIT, ip, [ip, "link", "add", "name", name, "type", "bridge"])
        made |= wanted
        good, text = _run(library, "nft_run_cmd_from_filename", file, 0)
        if good or not (wanted := _missing_interfaces(text) - made):
            break
    if good:
        good, text = _run(library, "nft_run_cmd_from_buffer", "list ruleset", _OUTPUT_JSON)
    sys.stdout.buffer.write(text.encode())
    return 0 if good else REFUSED


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
