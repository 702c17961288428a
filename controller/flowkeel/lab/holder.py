"""Process 1 of a lab. When it ends, the kernel ends every daemon and frees every namespace."""

import signal
import sys


def main() -> None:
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # Orphans are reaped without being waited for.
    print("ready", flush=True)
    # The owner's end of standard input closes when it dies, unless it has said that the lab is to stay.
    if sys.stdin.readline():
        while True:
            signal.pause()


if __name__ == "__main__":
    main()
