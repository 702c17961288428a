"""The entry point of the `flowkeel` command."""

import sys
from contextlib import suppress

from flowkeel.errors import FlowkeelError


def main() -> None:
    # Scripts run `lab exec` in loops, and loading the option parser would take most of each run.
    match sys.argv[1:]:
        case ["lab", "exec", host, "--", program, *arguments]:
            from flowkeel.lab.state import LabState, default_directory

            with suppress(
                FlowkeelError, OSError
            ):  # The usual way, below, meets the same error and reports it.
                LabState.require(default_directory()).execute(host, [program, *arguments])

    from flowkeel.cli.main import main as parse_and_run

    parse_and_run()


if __name__ == "__main__":
    main()
