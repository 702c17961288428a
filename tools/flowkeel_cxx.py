"""flowkeel-c++: compiles elements through the pass into a package.

tools/flowkeel-c++.in passes the Clang to use, the folder of the plugin, and configure's host.
"""

import argparse
import json
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
GLUE = ROOT / "llvm-pass/include"
FAILED, BAD_INPUT = 1, 2


class CompileError(Exception):
    def __init__(self, status: int, message: str = "") -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True)
class Toolchain:
    clang: str
    libraries: Path
    host: str


def parse(arguments: list[str], host: str) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="flowkeel-c++",
        allow_abbrev=False,
        description="Compile Click elements with FLOWKEEL_STATE into a package.",
        epilog="-I, -D, -U, -O, -g, -W, -f and -m go to the compiler, and -L, -l and -Wl, to the linker.",
    )
    parser.add_argument("sources", nargs="+", metavar="FILE.cc", type=Path)
    parser.add_argument("-o", dest="output", metavar="NAME.uo", type=Path, help="without it, only check")
    parser.add_argument("--click", metavar="PREFIX", default=host, help="an installed host, or 'bundled'")
    parser.add_argument("--report", action="store_true", help="print what was found and done")
    parser.add_argument("--json", action="store_true", help="print that report as JSON")
    parser.add_argument("--audit", action="store_true", help="check at run time that every change is logged")
    parser.add_argument("--emit-llvm", action="store_true", help="write the instrumented IR, not a package")

    own, compiling, linking = [], [], []
    words = iter(arguments)
    for word in words:
        whole = word + next(words, "") if word in ("-I", "-D", "-U", "-L", "-l", "-isystem") else word
        if whole.startswith(("-L", "-l", "-Wl,")):
            linking.append(whole)
        elif whole.startswith(("-I", "-D", "-U", "-O", "-g", "-W", "-w", "-f", "-m", "-isystem")):
            compiling.append(whole)
        else:
            own.append(whole)
    options = parser.parse_intermixed_args(own)
    options.compiling, options.linking = compiling, linking
    return options


def check_paths(options: argparse.Namespace) -> None:
    for source in options.sources:
        if not source.is_file():
            raise CompileError(BAD_INPUT, f"{source}: no such file")
        if '"' in str(source) or "\n" in str(source):
            raise CompileError(
                BAD_INPUT, f"{source}: a source's name may have no quotation mark or line break"
            )
    output = options.output
    if output is None:
        return
    if output.is_dir() or not output.parent.is_dir():
        raise CompileError(BAD_INPUT, f"{output}: not a file in a folder that exists")
    if output.suffix in (".cc", ".hh", ".cpp", ".h") or any(
        output.resolve() == s.resolve() for s in options.sources
    ):
        raise CompileError(
            BAD_INPUT, f"{output}: that would overwrite a source; a package's name ends in .uo"
        )


def host_flags(prefix: str) -> list[str]:
    if prefix in ("", "bundled"):
        # The driver has libflowkeel.so from its start, so the library's thread-locals are at fixed places.
        return ["-isystem", str(ROOT / "driver/include"), "-ftls-model=initial-exec"]
    headers = Path(prefix, "include")
    settings = headers / "click/config-userlevel.h"
    if not settings.is_file():
        raise CompileError(BAD_INPUT, f"no Click in {prefix}: {settings} is not there")
    flags = ["-isystem", str(headers), "-DHAVE_CONFIG_H", "-DCLICK_USERLEVEL"]
    if "\n#define HAVE_DPDK 1" in settings.read_text():
        dpdk = subprocess.run(
            ["pkg-config", "--cflags", "libdpdk"], capture_output=True, text=True, check=False
        )
        flags += [
            "-isystem" + flag[2:] if flag.startswith("-I") else flag for flag in shlex.split(dpdk.stdout)
        ]
    return flags


def compile_command(tools: Toolchain, options: argparse.Namespace, scratch: Path) -> list[str]:
    plugin = tools.libraries / "flowkeel-pass.so"
    name = options.output.stem if options.output else "unnamed"
    builds = options.output is not None and not options.emit_llvm
    command = [tools.clang, "-std=c++20", "-O2", "-fPIC", "-pthread", "-gline-tables-only", "-Wall"]
    command += ["-isystem", str(GLUE), "-isystem", str(ROOT / "lib"), *host_flags(options.click)]
    command += ["-idirafter", str(ROOT)]  # For the flow layer's base class.
    command += [flag for flag in options.compiling if flag != "-g0"]
    # The pass knows the user's functions by the file names in their line tables.
    command += ["-fno-exceptions", "-fdebug-compilation-dir=.", "-Wno-unused-const-variable"]
    command += [
        f"-fplugin={plugin}",
        f"-fpass-plugin={plugin}",
        f"-fplugin-arg-flowkeel-report={scratch}/report",
    ]
    command += ["-DFLOWKEEL_PASS", f"-DFLOWKEEL_PACKAGE={json.dumps(name)}"]
    if options.audit:
        command += ["-DFLOWKEEL_AUDIT", "-fplugin-arg-flowkeel-audit=1"]
    for source in [GLUE / "flowkeel/glue/prelude.hh", *options.sources]:
        command += ["-include", str(source)]
    command += ["-c"] if builds else ["-O0", "-Xclang", "-disable-O0-optnone", "-S", "-emit-llvm"]
    return [*command, "-x", "c++", str(GLUE / "flowkeel/glue/finish.hh"), "-o", f"{scratch}/compiled"]


def link_command(tools: Toolchain, options: argparse.Namespace, scratch: Path) -> list[str]:
    command = [tools.clang, "-shared", "-pthread", f"{scratch}/compiled", "-o", f"{scratch}/linked"]
    command += [f"-L{tools.libraries}", "-lflowkeel", *options.linking]
    return [*command, "-Xlinker", "-rpath", "-Xlinker", f"$ORIGIN:{tools.libraries}"]


def run(command: list[str]) -> None:
    try:
        result = subprocess.run(command, stderr=subprocess.PIPE, text=True, errors="replace", check=False)
    except OSError as error:
        raise CompileError(FAILED, f"cannot run {command[0]}: {error.strerror}") from None
    # The sources were included, which is no business of the user's.
    text = re.sub(r"^In file included from <built-in>:\d+:\n", "", result.stderr, flags=re.MULTILINE)
    sys.stderr.write(re.sub(r"^(In file included from )?\./", r"\1", text, flags=re.MULTILINE))
    if result.returncode != 0:
        raise CompileError(BAD_INPUT if result.returncode == 1 else FAILED)


def read_report(path: Path) -> dict[str, Any]:
    def with_given_name(entry: dict[str, Any]) -> dict[str, Any]:
        return entry | {"file": entry["file"].removeprefix("./")} if "file" in entry else entry

    report: dict[str, Any] = json.loads(path.read_text(), object_hook=with_given_name)
    return report


def describe_guard(variable: dict[str, Any]) -> str:
    if variable["guard"] == "none":
        return (
            "no lock" if variable["kind"] == "soft" else "no lock: it is never written once the element runs"
        )
    if variable["guard"] == "protecting lock":
        return "a protecting lock was added"
    return f"guarded by the {variable['guard']} {variable['lock']}"


def format_report(report: dict[str, Any]) -> str:
    lines = []
    for variable in report["variables"]:
        lines.append("{file}:{line}: {kind} {name} ({type}): ".format(**variable) + describe_guard(variable))
        for access in variable["accesses"]:
            holding = f", holding {', '.join(access['locks'])}" if access["locks"] else ""
            lines.append("  {file}:{line}: {access}".format(**access) + holding)
    for key, done in (
        ("ordered", "order logged"),
        ("observed", "value logged"),
        ("scheduled", "schedule kept"),
    ):
        lines += ["{file}:{line}: {what}: ".format(**site) + done for site in report[key]]
    return "\n".join(lines or ["no state"])


def deliver(made: Path, output: Path) -> None:
    """A running host may have the old file mapped, so it is replaced and not rewritten."""
    if output.exists() and not output.is_file():
        output.write_bytes(made.read_bytes())
        return
    with tempfile.TemporaryDirectory(dir=output.parent) as beside:
        Path(shutil.copy(made, beside)).replace(output)


def build(tools: Toolchain, options: argparse.Namespace) -> None:
    check_paths(options)
    with tempfile.TemporaryDirectory(prefix="flowkeel-c++-") as folder:
        scratch = Path(folder)
        run(compile_command(tools, options, scratch))
        if not (scratch / "report").exists():
            raise CompileError(
                BAD_INPUT, "the pass did not run; leave out any flag that changes the pipeline"
            )
        if options.output and options.emit_llvm:
            deliver(scratch / "compiled", options.output)
        elif options.output:
            run(link_command(tools, options, scratch))
            deliver(scratch / "linked", options.output)
        if options.report or options.json:
            report = read_report(scratch / "report")
            print(json.dumps(report, indent=2) if options.json else format_report(report))


def main() -> int:
    clang, libraries, host, *arguments = sys.argv[1:]
    try:
        build(Toolchain(clang, Path(libraries), host), parse(arguments, host))
    except CompileError as error:
        if str(error):
            print(f"flowkeel-c++: {error}", file=sys.stderr)
        return error.status
    except OSError as error:
        print(f"flowkeel-c++: {error.filename}: {error.strerror}", file=sys.stderr)
        return FAILED
    except KeyboardInterrupt:
        return FAILED
    return 0


if __name__ == "__main__":
    sys.exit(main())
