"""The dashboard in Chromium, on a controller with no agents. tests/failover has it during a failover."""

import shutil
import sqlite3
from contextlib import closing
from urllib.request import urlopen

from .daemons import run_controller

MARKUP = """<img src=x onerror="document.title='ran'"></td><script>document.title='ran'</script> &amp; ü"""
RATES = """
const [counts, done] = arguments;
import("./static/rates.js").then(({ Rates }) => {
  const rates = new Rates();
  done(counts.map((count, step) => {
    const sides = Object.entries(count).map(([node, packets]) =>
      ({ node, side: "outside", time: 2 * step, sent_packets: packets, sent_bytes: 100 * packets }));
    rates.add({ sides, problems: [] }, 1000 * step);
    return rates.latest?.outbound.bits ?? null;
  }));
});
"""


def sign_in(page, token):
    page.wait("label", "Token")
    page.find("#token").send_keys(token + "\n")


def test_it_needs_a_token_keeps_to_its_rights_and_shows_text_as_text(old_store, tmp_path, page):
    with closing(sqlite3.connect(old_store)) as db, db:
        db.execute("UPDATE history SET message = ?1, kind = ?1 WHERE id = 1", (MARKUP,))
    with run_controller(tmp_path) as controller:
        page.browser.get(controller.url)
        sign_in(page, "not the token at all")
        page.wait("#trouble", "The controller refused that token.")
        sign_in(page, "not ASCII: é")
        page.wait("#trouble", "A token is one line of ASCII characters.")
        assert page.texts("#board") == []

        sign_in(page, controller.token("read"))
        page.wait("#chain h2", "back")
        page.wait("#chain .heading .badge", "not forwarding")
        assert page.texts("#chains a") == ["back", "edge"]
        assert page.texts(".legend b") == ["unknown", "unknown"]
        assert len(page.texts(".graph button:disabled")) == len(page.texts(".graph button")) == 3

        page.find("#chains li:last-child a").click()
        page.wait("td", "revision 2 began")
        assert page.texts("tbody tr:last-child td")[-2:] == [MARKUP, MARKUP]
        page.browser.refresh()
        page.wait("#chain h2", "edge")
        assert page.browser.title == "Flowkeel"

        page.find("#sign-out").click()
        assert "edge" not in page.browser.page_source
        page.browser.refresh()
        sign_in(page, controller.token())
        page.wait("#access", "admin")
        page.find("[data-function=fw] button").click()
        page.find("#confirm").click()
        page.wait("#outcome.bad", ".+")
        assert page.texts("#outcome") == [controller.client.operations()[-1].error.message]
        page.find("#dismiss").click()

        controller.client.delete("edge")
        page.wait("#chain p", "That chain does not run.*")

        # The third reading lacks a node, and in the fifth a router has begun again from 0.
        counts = [{"n1": 0, "n2": 70}, {"n1": 10, "n2": 100}, {"n1": 20}, {"n1": 30}, {"n1": 5}, {"n1": 5}]
        assert page.browser.execute_async_script(RATES, counts) == [None, 16_000, None, 4000, None, 0]


def test_the_command_brings_it_over_tls_from_whichever_controller_answers(tmp_path, dashboard, page):
    folders = [tmp_path / "first", tmp_path / "second"]
    folders[1].mkdir()
    with run_controller(folders[1], scheme="https://") as second:
        shutil.copytree(folders[1], folders[0], ignore=shutil.ignore_patterns("store*", "agents", "log"))
        with run_controller(folders[0], scheme="https://") as first:
            both = ",".join(f"https://127.0.0.1:{each.port}" for each in (first, second))
            with dashboard(**first.environment | {"FLOWKEEL_API": both}) as url:
                assert second.token() not in url
                with urlopen(url) as reply:
                    assert "default-src 'none'" in reply.headers["Content-Security-Policy"]
                page.browser.get(url)
                sign_in(page, second.token())
                page.wait("#chain p", "No chain runs.*")
                first.process.terminate()
                with second.agent(tmp_path / "n1", "n1"):
                    page.wait("[data-node=n1] .badge", "no role")
