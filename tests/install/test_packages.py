"""A wheel, a git URL and a Debian package each give an installation that needs no checkout."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest


def run(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def pip_install(what, prefix):
    run(sys.executable, "-m", "venv", "--without-pip", prefix)
    run(sys.executable, "-m", "pip", "--python", prefix / "bin/python", "install", "--no-compile", what)


def survives_a_crash(prefix, folder):
    """As a user would, with nothing but the installation on the path."""
    environment = {"PATH": f"{prefix}/bin:/usr/bin:/bin", "FLOWKEEL_LAB": str(folder / "lab")}

    def flowkeel(*arguments):
        return run("flowkeel", *arguments, env=environment, cwd=folder)

    def chain():
        return json.loads(flowkeel("status", "--json"))["chains"][0]

    server = json.loads(flowkeel("lab", "up", prefix / "share/flowkeel/conf/edge.yaml", "--json"))["server"]
    try:
        libraries = set()
        for process in Path("/proc").glob("[0-9]*"):
            try:
                if (process / "cwd").readlink().is_relative_to(folder / "lab"):
                    words = (process / "maps").read_text().split()
                    libraries |= {word for word in words if word.endswith("/libflowkeel.so")}
            except OSError:
                continue
        assert libraries == {f"{prefix}/lib/flowkeel/lib/libflowkeel.so"}

        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "env": environment}
        on = [prefix / "bin/flowkeel", "lab", "exec"]
        serve = [*on, "server", "--", sys.executable, "-m", "flowkeel.traffic.server", "tcp", server, "7000"]
        talk = f"exec 3<>/dev/tcp/{server}/7000; head -n1 <&3; read line; echo $line >&3; head -n1 <&3"
        with subprocess.Popen(serve, **pipes) as echo:
            assert echo.stdout.readline()
            with subprocess.Popen(
                [*on, "client", "--", "timeout", "90", "bash", "-c", talk], **pipes
            ) as client:
                assert client.stdout.readline().startswith("198.18.2.254:")
                victim = chain()["functions"][-1]["active"]
                flowkeel("lab", "crash", victim)
                assert client.communicate("still here\n")[0] == "still here\n"
        deadline = time.monotonic() + 60
        while not (status := chain())["protected"]:
            assert time.monotonic() < deadline, status
        assert status["functions"][-1]["active"] != victim
    finally:
        flowkeel("lab", "down")


@pytest.mark.failover
def test_a_wheel_holds_the_driver_and_the_compiler(root, tmp_path):
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--no-build-isolation", "-w", tmp_path, root)
    (wheel,) = tmp_path.glob("*.whl")
    assert "-py3-none-linux_" in wheel.name
    prefix = tmp_path / "environment"
    pip_install(wheel, prefix)
    assert not (prefix / "bin/click-install").exists()
    run(prefix / "bin/flowkeel-c++", Path(__file__).with_name("ticker.cc"))
    survives_a_crash(prefix, tmp_path)


@pytest.mark.slow
@pytest.mark.failover
def test_pip_builds_all_from_a_git_url(root, tmp_path):
    pip_install(f"git+file://{root}", tmp_path / "environment")
    survives_a_crash(tmp_path / "environment", tmp_path)


@pytest.mark.slow
@pytest.mark.failover
def test_the_debian_package_has_units_that_systemd_accepts(root, build, tmp_path):
    run("make", "deb", cwd=root)
    package = max(build.glob("flowkeel_*.deb"), key=lambda path: path.stat().st_mtime)
    assert "librte-eal" in run("dpkg-deb", "--field", package, "Depends")
    run("apt-get", "--simulate", "install", package)
    tree = tmp_path / "tree"
    run("dpkg-deb", "--extract", package, tree)
    assert not os.path.lexists(tree / "usr/bin/click-install")
    for unit in (f"flowkeel-{name}.service" for name in ("agent", "controller", "gateway", "tunnel")):
        run("systemctl", f"--root={tree}", "enable", unit)
        assert (tree / "etc/systemd/system/multi-user.target.wants" / unit).is_symlink()
        moved = tmp_path / unit
        moved.write_text((tree / "usr/lib/systemd/system" / unit).read_text().replace("/usr", f"{tree}/usr"))
        assert run("systemd-analyze", "verify", moved) == ""
    survives_a_crash(tree / "usr", tmp_path)
