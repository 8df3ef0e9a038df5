"""The report and the dashboard, in a real browser."""

import http.client
import threading
from pathlib import Path

import numpy as np
import pytest
from browser import CHROMIUM, chromium, opened
from helpers import fit, train
from written_runs import write_run, write_seeds

import canter
from canter.experiments.dashboard import Dashboard

MARKUP = "</script><img src=x onerror=alert(1)><b>$x^2$ %{y}"


@pytest.fixture(scope="module")
def browser():
    if CHROMIUM is None:
        pytest.skip("Chromium is not installed")
    with chromium() as running:
        yield running


def report(browser):
    canter.report("runs")
    return opened(browser, Path("report.html").resolve().as_uri(), offline=True)


def column(page, number):
    return page.locator(f"#runs td:nth-child({number})").all_inner_texts()


def test_the_report_works_offline_and_is_interactive(browser):
    write_seeds("a", [90, 1000, 200], train={"q": np.geomspace(1, 1e6, 20), "loss": np.ones(20)})
    write_seeds("b", [300, 400], gamma=0.9)
    page = report(browser)
    titles = [
        "Evaluation return by steps",
        "Evaluation return by time",
        "Training return",
        "Loss",
        "Q-values",
        "Steps per second",
    ]
    assert page.locator("#charts h2").all_inner_texts() == titles
    assert page.locator(".plot").first.locator(".js-fill").count() == 2
    assert "3 runs look sick" in page.inner_text("#health") and "far above" in page.inner_text(
        "#health"
    )
    assert page.locator("#runs th").all_inner_texts()[-2:] == ["gamma", "folder"]
    for expected in (["90", "200", "300", "400", "1,000"], ["1,000", "400", "300", "200", "90"]):
        page.click("#runs th:text-is('score')")
        assert column(page, 4) == expected
    page.click("#legend button:has-text('gamma=0.99')")
    assert column(page, 7) == ["0.9", "0.9"]
    page.click("#axes button:text('Time')")
    page.wait_for_selector(".plot >> nth=2 >> text=training seconds")
    assert page.trouble == [] and len(page.asked) == 1


def test_markup_in_names_and_settings_stays_text(browser):
    write_run("runs/a", agent=MARKUP, env=MARKUP, note=MARKUP, rows=1)
    write_run("runs/<i>b", agent=MARKUP, env=MARKUP, note="=1+1", finished=False, rows=1)
    page = report(browser)
    assert page.inner_text("#tabs") == MARKUP and sorted(column(page, 7)) == [MARKUP, "=1+1"]
    page.locator(".plot .point").first.hover(force=True)
    assert page.locator(".hovertext .name").first.text_content().startswith(MARKUP[:20])
    assert page.locator("img, i").count() == 0 and page.trouble == []


def test_videos_fits_and_the_overall_profile_show(browser):
    run = train("dqn", "CartPole-v1")
    canter.watch(run.policy, run.path / "watch.mp4")
    write_run("runs/other", env="Acrobot-v1")
    fit("mlp", (np.arange(40.0), np.arange(40) > 20), epochs=5)
    page = report(browser)
    page.wait_for_function("() => document.querySelector('video').videoWidth === 600")
    page.click("#tabs button:text-is('data')")
    page.wait_for_function("() => document.querySelector('figure img').naturalWidth > 0")
    assert "Validation accuracy" in page.inner_text(
        "#charts"
    ) and "test accuracy" in page.inner_text("#runs")
    page.click("#tabs button:text-is('overall')")
    assert "Share of runs" in page.inner_text("#charts") and page.trouble == []


@pytest.fixture
def dashboard():
    Path("runs").mkdir()
    with Dashboard([Path("runs").resolve()]) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_the_dashboard_follows_a_run_as_it_trains(browser, dashboard):
    page, seen = opened(browser, dashboard.url), []
    assert "No runs yet" in page.inner_text("main")

    def look(status):
        if status.row["step"] >= 800 and not seen:
            page.wait_for_selector("#runs td:text-is('unfinished')")
            seen.append(page.locator(".plot .js-line").count())

    train("dqn", "CartPole-v1", callbacks=[look])
    page.wait_for_selector("#runs td:text-matches('^finished')")
    assert (
        seen[0] > 0
        and page.trouble == []
        and all(url.startswith(dashboard.url) for url in page.asked)
    )
    page.close()


def test_the_dashboard_serves_only_loopback_and_only_its_own_things(dashboard):
    def status(path, **headers):
        connection = http.client.HTTPConnection(*dashboard.server_address)
        connection.request("GET", path, headers=headers)
        return connection.getresponse().status

    write_run("runs/a")
    assert dashboard.server_address[0] == "127.0.0.1" and status("/data.json") == 200
    assert status("/a/config.yaml") == status("/media/../a/config.yaml") == 404
    assert status("/data.json", Host="example.com") == 403
