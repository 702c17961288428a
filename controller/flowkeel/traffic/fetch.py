"""Serves the same random bytes to every connection, or fetches them and says how that went.

serve PORT SIZE
fetch ADDRESS PORT: prints how many bytes came
recover NAMESERVER NAME PORT, or recover - ADDRESS PORT: after a line of input, tries every 50 ms, and
prints the time.monotonic() at which a connection first opened
"""

import socket
import subprocess
import sys
import time
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from random import Random

_PATIENCE = 30


def serve(port: int, size: int) -> None:
    content = Random(1).randbytes(size)
    with socket.create_server(("", port)) as listener:
        print(flush=True)
        while True:
            with listener.accept()[0] as link, suppress(OSError):
                link.settimeout(_PATIENCE)
                if link.recv(1):
                    link.sendall(content)


def fetch(address: str, port: int) -> None:
    with socket.create_connection((address, port), _PATIENCE) as link:
        link.sendall(b"?")
        content = link.makefile("rb").read()
    print(len(content) if content == Random(1).randbytes(len(content)) else -1)


def _connect(nameserver: str, name: str, port: int) -> float | None:
    with suppress(OSError):
        if nameserver != "-":
            dig = ["dig", "+short", "+tries=1", "+time=1", f"@{nameserver}", name]
            name = subprocess.run(dig, capture_output=True, text=True, check=False).stdout.strip()
        socket.inet_aton(name)
        socket.create_connection((name, port), 0.9).close()
        return time.monotonic()
    return None


def recover(nameserver: str, name: str, port: int) -> None:
    print(flush=True)
    input()
    attempts: set[Future[float | None]] = set()
    with ThreadPoolExecutor(64) as pool:
        for _ in range(_PATIENCE * 20):
            attempts.add(pool.submit(_connect, nameserver, name, port))
            time.sleep(0.05)
            done, attempts = wait(attempts, 0, FIRST_COMPLETED)
            if moments := [moment for each in done if (moment := each.result())]:
                print(min(moments), flush=True)
                return


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["serve", port, size]:
            serve(int(port), int(size))
        case ["fetch", address, port]:
            fetch(address, int(port))
        case ["recover", nameserver, name, port]:
            recover(nameserver, name, int(port))
