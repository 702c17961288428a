"""The dashboard in Chromium, while a chain fails over. `make screenshot` takes the README's picture here."""

import os
import time

import pytest
from selenium.webdriver.support.select import Select

from flowkeel.traffic.api import Traffic

pytestmark = pytest.mark.failover

FLOWING = r"[1-9][\d.]* [kMG]bit/s, [1-9][\d.]* k?pps"


def test_it_follows_a_failover_and_moves_a_function(relaxed, dashboard, page, intact, eventually):
    lab, screenshot = relaxed(), os.environ.get("SCREENSHOT")

    def shows_the_layout():
        return all(
            page.texts(f"[data-function={f.name}] .active") == [f.active]
            and page.texts(f"[data-function={f.name}] .replica b") == f.replicas
            for f in lab.wait_ready().functions
        )

    with dashboard(FLOWKEEL_LAB=str(lab.state.directory)) as url, Traffic(lab, connections=50) as traffic:
        page.browser.get(url)
        page.wait("#chain .heading .badge", "protected")
        assert "token" not in page.browser.current_url
        page.wait("[data-function=nat] .entries", r"([5-9]\d|[\d,]{3,}) entries")
        page.wait("[data-function=nat] .replica small", r"replica, lag \d+ ms")
        assert page.texts(".graph h3") == ["inside", "fw", "mon", "nat", "outside"]
        assert page.texts(".graph .type") == ["firewall", "monitor", "nat"]
        for direction in ("outbound", "inbound"):
            page.wait(f".legend.{direction} b", FLOWING)
        eventually(shows_the_layout)
        time.sleep(40 if screenshot else 0)  # To fill the chart.

        victim = lab.active("nat")
        lab.crash(victim)
        page.wait("[data-kind=promoted] td", f"nat moved from {victim} to .*")
        page.wait("[data-kind=evicted] td:last-child", f".*{victim}.*")
        page.wait(f"[data-node={victim}] .badge", "out of touch")
        lab.wait_ready(without=[victim])
        eventually(shows_the_layout)
        page.wait("#chain .heading .badge", "protected")
        page.wait("#rates path.evicted", f".*{victim}.*")
        page.wait(".legend.outbound b", FLOWING)
        if screenshot:
            time.sleep(15)
            page.browser.save_screenshot(screenshot)

        target = lab.wait_ready().spares[0]
        page.find("[data-function=fw] button").click()
        Select(page.find("#target")).select_by_value(target)
        page.find("#confirm").click()
        page.wait("#outcome", f"fw now runs on {target}")
        page.find("#dismiss").click()
        assert lab.active("fw") == target
        page.wait("[data-function=fw] .active", target)

        lab.crash("controller")
        page.wait("#trouble", "No news: the controller does not answer.*")
        lab.power_on("controller")
        lab.wait_ready()
        lab.api.pause("edge")
        page.wait("#chain .heading .badge", "protected, but paused")
        assert page.texts("#trouble") == []
        eventually(lambda: page.texts("td:last-child") == [e.message for e in reversed(lab.api.history())])
        intact(traffic)

        fetched = page.browser.execute_script(
            "return performance.getEntriesByType('resource').map((entry) => new URL(entry.name).origin)"
        )
        assert set(fetched) == {url.partition("/#")[0]}
