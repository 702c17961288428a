"""Solves one PlanRequest from standard input, so that a controller's failovers never wait for a solver.

Each line of output is JSON with one key: `progress`, and at the end `plan` or `error`.
"""

import json
import os
import sys

from flowkeel.chain.document import Document
from flowkeel.errors import FlowkeelError
from flowkeel.planning.plan import PlanRequest
from flowkeel.planning.solve import solve
from flowkeel.planning.topologies import with_network


def _tell(**message: object) -> None:
    print(json.dumps(message), flush=True)


def main() -> None:
    os.nice(10)
    request = PlanRequest.model_validate(json.load(sys.stdin))
    try:
        problem = with_network(Document("the problem", request.problem), None)
        _tell(plan=solve(problem, request, lambda text: _tell(progress=text)).model_dump())
    except FlowkeelError as error:
        _tell(**error.document())


if __name__ == "__main__":
    main()
