"""Schemathesis, against a real controller. tests/failover/test_api.py does the same with a running chain."""

import re


def test_no_request_gets_a_5xx_or_a_reply_outside_the_schema(controller, schemathesis):
    report = schemathesis(controller.url, controller.token())
    selected, total = map(int, re.search(r"Selected: (\d+)/(\d+)", report).groups())
    assert selected == total > 30
