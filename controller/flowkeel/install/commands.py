"""The command lines. They follow Click's, where -h is not help and NAME=value may stand anywhere."""

import argparse
import os
import re
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from typing import NoReturn

from flowkeel.errors import FlowkeelError
from flowkeel.install.graph import Source
from flowkeel.install.installer import Installer
from flowkeel.install.place import CONTROL_SOCKET, READ_SOCKET, Place, Settings
from flowkeel.install.router import PATIENCE
from flowkeel.install.session import Session

_KERNEL_OPTIONS = {"-G": "--greedy", "-U": "--user", "-m": "--map"}


class _Parser(argparse.ArgumentParser):
    def __init__(self, description: str, usage: str | None = None, epilog: str | None = None) -> None:
        super().__init__(description=description, usage=usage, epilog=epilog, add_help=False)
        self.add_argument("--help", action="help", help="print this text")
        self.add_argument("-v", "--version", action=_Version, nargs=0, help="print the version")
        self.add_argument(
            "--run-dir",
            type=Path,
            metavar="FOLDER",
            help="where the router's files are (or $FLOWKEEL_RUN_DIR)",
        )

    def error(self, message: str) -> NoReturn:
        raise FlowkeelError(f"{message}; try --help")


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print(f"{parser.prog} (Flowkeel) {version('flowkeel')}")
        parser.exit()


def _number(least: int, most: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not re.fullmatch(r"[-+]?[0-9]{1,9}", text) or not least <= int(text) <= most:
            raise argparse.ArgumentTypeError(f"expected a number from {least} to {most}, not {text!r}")
        return int(text)

    return parse


def _complain(text: str) -> None:
    print(text, file=sys.stderr)


@contextmanager
def _reporting() -> Iterator[None]:
    """Ends the command with a message and a status, whatever goes wrong."""
    try:
        yield
        return
    except FlowkeelError as raised:
        error = raised
    except (TimeoutError, subprocess.TimeoutExpired):
        error = FlowkeelError(f"the router did not answer in {PATIENCE:.0f} s")
    except BrokenPipeError:
        sys.exit(1)
    except ConnectionError:
        error = FlowkeelError("the router has ended; see private/router.log in its run directory")
    except OSError as raised:
        error = FlowkeelError(f"{raised.filename}: {raised.strerror}" if raised.filename else str(raised))
    except KeyboardInterrupt:
        error = FlowkeelError("interrupted")
    for problem in error.problems:
        _complain(str(problem))
    _complain(f"{Path(sys.argv[0]).name}: {error.message}")
    sys.exit(error.exit_status)


def _installer(options: argparse.Namespace) -> Installer:
    return Installer(Place(options.run_dir), _complain, _complain if options.verbose else lambda _: None)


def _install_parser() -> _Parser:
    parser = _Parser(
        "Installs a Click graph as this network namespace's router. A bad graph changes nothing.",
        "%(prog)s [OPTION]... [NAME=value]... [FILE]",
        "Exit status: 0 installed, 1 not attempted (such as a parse error), 2 the graph did not initialize.",
    )
    add = parser.add_argument
    add("words", nargs="*", help=argparse.SUPPRESS)
    add(
        "-f", "--file", action="append", default=[], help="read the graph from FILE (default: standard input)"
    )
    add("-e", "--expression", action="append", default=[], metavar="GRAPH", help="the graph itself")
    add("-h", "--hotswap", "--hot-swap", action="store_true", help="keep state, devices and queued packets")
    add("-u", "--uninstall", action="store_true", help="also forget the running router's options")
    add("-j", "--threads", type=_number(1, 256), metavar="N", help="run N threads")
    add("-n", "--priority", type=_number(-20, 19), metavar="N", help="their nice value")
    add("--cpu", type=_number(0, 8191), metavar="N", help="run them on the CPUs from N on")
    add("-p", "--private", action="store_true", default=None, help="let no other user read handlers")
    add("-C", "--clickpath", default="", metavar="FOLDERS", help="look here for packages and libraries")
    add(
        "--click-prefix", type=os.path.realpath, metavar="PREFIX", help="run the Click or FastClick in PREFIX"
    )
    add("--dpdk", nargs=1, metavar="EAL... --", help="start DPDK with these arguments")
    add("-V", "--verbose", action="store_true", help="tell each step")
    for short, long in _KERNEL_OPTIONS.items():
        add(short, long, nargs="?", const="", help=argparse.SUPPRESS)
    return parser


def _take_dpdk(words: list[str]) -> list[str] | None:
    """DPDK's arguments follow DPDK's rules, so the parser must not see them."""
    if "--dpdk" not in words:
        return None
    first = words.index("--dpdk")
    last = [*words, "--"].index("--", first)
    taken = words[first + 1 : last]
    del words[first : last + 1]
    return taken


def install() -> None:
    with _reporting():
        parser, words = _install_parser(), sys.argv[1:]
        dpdk = _take_dpdk(words)
        options = parser.parse_intermixed_args(words)
        for short, long in _KERNEL_OPTIONS.items():
            if getattr(options, long[2:]) is not None:
                parser.error(
                    f"{short} ({long}) is for Click's kernel module, and this router runs at user level"
                )
        if options.hotswap and options.uninstall:
            parser.error("--hotswap and --uninstall exclude each other")
        assignments = [word for word in options.words if re.match(r"\w+=", word, re.ASCII)]
        files = options.file + [word for word in options.words if word not in assignments]
        if len(files + options.expression) > 1:
            parser.error("more than one graph is given")
        definitions = list({word.partition("=")[0]: word for word in assignments}.values())
        expression = options.expression[0] if options.expression else None
        source = Source.gather(files[0] if files else "-", expression, definitions, options.clickpath)

        options.dpdk = dpdk
        given = {setting.name: getattr(options, setting.name) for setting in fields(Settings)}
        _installer(options).install(
            source,
            "hotswap" if options.hotswap else "uninstall" if options.uninstall else "replace",
            {name: value for name, value in given.items() if value is not None},
        )


def uninstall() -> None:
    with _reporting():
        parser = _Parser("Stops the router that click-install started. It is no error if there is none.")
        parser.add_argument("-V", "--verbose", action="store_true", help="tell each step")
        _installer(parser.parse_args()).uninstall()


def handler() -> None:
    with _reporting():
        parser = _Parser("Reads or writes a handler of the router that click-install started.")
        parser.add_argument("-w", "--write", action="store_true", help="write TEXT to the handler")
        parser.add_argument("name", metavar="[ELEMENT.]HANDLER", help="such as nat.count, or list")
        parser.add_argument(
            "text", nargs="*", default=[], metavar="TEXT", help="what to write, or a parameter"
        )
        options = parser.parse_args()
        with _open_session(Place(options.run_dir)) as session:
            if not options.write:
                data = session.read(options.name, " ".join(options.text))
                sys.stdout.buffer.write(data if data.endswith(b"\n") or not data else data + b"\n")
                return
            reply = session.write(options.name, " ".join(options.text))
            if not reply.ok:
                raise FlowkeelError(str(reply))
            for message in reply.messages:
                _complain(message)


def _open_session(place: Place) -> Session:
    owner = os.access(place.private, os.X_OK)
    try:
        return Session(place.path / (CONTROL_SOCKET if owner else READ_SOCKET), PATIENCE)
    except (FileNotFoundError, ConnectionRefusedError):
        unless = "" if owner or not place.private.exists() else ", or it is private"
        raise FlowkeelError(f"no router is installed in {place.path}{unless}") from None
    except PermissionError:
        raise FlowkeelError(f"only its owner may read the router in {place.path}") from None
