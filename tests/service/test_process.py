"""The service as a process, with real clients."""

import json
import os
import re
import subprocess
import sys
from importlib.resources import files

import pytest

from simulations.durability import service_kills
from simulations.shared.live import Live
from streameval.cli.main import main
from streameval.service import server
from tests.needs import need_module, need_program
from tests.render.browser import Tab, chromium
from tests.service.rigs import (
    START,
    TOKEN,
    assert_alike,
    live,
    need_serve,
    predictions,
    refusal,
    scraped,
)

pytestmark = pytest.mark.slow

RULES = str(files("streameval.service") / "alerts.yml")
BEARER = {"Authorization": f"Bearer {TOKEN}"}
WITH_TOKEN = os.environ | {"STREAMEVAL_TOKEN": TOKEN}


def labelled(count, first=0):
    return json.dumps([r | {"label": int(r["score"] > 0.8)} for r in predictions(count, first)])


def test_kills_at_random_change_nothing(tmp_path):
    need_serve()
    bodies = service_kills.requests(days=20, per_day=2_000)
    expected, seconds = service_kills.unbroken(tmp_path / "whole", bodies)
    report, replayed = service_kills.broken(tmp_path / "killed", bodies, 4, seconds)
    assert_alike(report, expected)
    assert expected["alarms"]
    assert 0 < max(replayed) < 3 * 3_000  # a checkpoint may have been under way


def test_a_file_of_options_a_second_process_and_sigterm(tmp_path):
    config, state = tmp_path / "monitor.toml", tmp_path / "state"
    config.write_text('threshold = 0.8\nwindow = 50\ncost-fn = 10\nid = "id"\n')
    with live(state, "--config", config) as first:
        first.post("predictions", labelled(100))
        report = first.report()
        assert "in use by another process" in refusal("monitor", "--state", state, "--port", 0)
        assert first.stop() == 0
        assert first.events[-1]["event"] == "stopped"
    assert (report["settings"]["threshold"], report["window"]["n"]) == (0.8, 50)
    assert "--window was 50" in refusal("monitor", "--state", state, "--port", 0, "--window", 9)
    with live(state, "--config", config) as again:
        assert again.report() == report
        assert again.logged("listening")[0]["replayed_rows"] == 0


def test_a_disk_that_fills_and_is_cleared(tmp_path):
    resource = need_module("resource")
    if not hasattr(resource, "prlimit"):
        pytest.skip("only Linux can limit the files of a running process")
    with live(tmp_path, "--checkpoint-every", 3_000) as service:
        limits = resource.prlimit(service.process.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(service.process.pid, resource.RLIMIT_FSIZE, (300_000, limits[1]))
        for stored in range(0, 50_000, 1_000):
            status, answer = service.request("POST", "/v1/predictions", labelled(1_000, stored))
            if status != 200:
                break
        assert (status, stored > 0) == (507, True), answer
        assert service.report()["overall"]["n"] == stored
        assert b"streameval_storage_errors_total 1.0" in service.request("GET", "/metrics")[1]
        resource.prlimit(service.process.pid, resource.RLIMIT_FSIZE, limits)
        assert service.post("predictions", labelled(1_000, stored)) == {"rows": 1_000}
    with live(tmp_path) as service:
        assert service.report()["overall"]["n"] == stored + 1_000


def test_a_pipe_with_both_kinds_and_bad_lines(tmp_path):
    with live(tmp_path, stdin=subprocess.PIPE) as service:

        def write(data):
            service.process.stdin.write(data)
            service.process.stdin.flush()

        for row in predictions(100):
            label = {"id": row["id"], "label": row["score"] > 0.5, "label_time": START + 9_000}
            write(f"{json.dumps(row)}\n{json.dumps(label)}\r\n\n".encode())
        write(b'not JSON\n{"id": "no score"}\n' + b"x" * 5_000_000 + b'\n{"id": "cut", "sco')
        service.until(lambda: service.report()["rows"]["read"] == 103)
        write(b're": 0.5, "time": "2025-01-06T03:00"}')
        service.process.stdin.close()
        service.until(lambda: service.logged("input_ended"))
        report = service.report()
        rejects = json.loads(service.request("GET", "/v1/rejected")[1])
        assert service.stop() == 0
    assert (report["overall"]["n"], report["overall"]["roc_auc"]) == (100, 1)
    assert (report["rows"]["invalid"], report["rows"]["pending"]) == (3, 1)
    places = sorted(reject["place"] for reject in rejects)
    assert places == [f"standard input, line {number}" for number in (301, 302, 303)]


def test_the_page_signs_in_refreshes_and_goes_stale(tmp_path):
    with chromium() as browser, live(tmp_path, env=WITH_TOKEN) as service:
        service.request("POST", "/v1/predictions", labelled(1_234), BEARER)
        tab = Tab(browser, f"http://{service.address}/#token={TOKEN}")
        page = tab.drawn()
        assert "1,234" in page.inner_text("body")
        assert page.locator(".js-plotly-plot").count() >= 2
        service.request("POST", "/v1/predictions", labelled(1_111, 1_234), BEARER)
        page.wait_for_selector("text=2,345")
        assert [error for error in tab.errors if "401" not in error] == []
        assert service.stop() == 0
        page.wait_for_selector("#status.alarm")
        assert "Stale" in page.inner_text("#status")
    stored = b"".join(file.read_bytes() for file in tmp_path.iterdir())
    assert TOKEN not in f"{service.events} {service.errors} {stored}"


def test_a_page_from_another_origin_cannot_post(tmp_path):
    with chromium() as browser, live(tmp_path) as service:
        page = browser.new_page()
        page.goto(f"http://{service.address.replace('127.0.0.1', 'localhost')}/healthz")
        page.evaluate(
            "([url, body]) => fetch(url, {method: 'POST', mode: 'no-cors', body}).then(() => 0)",
            [f"http://{service.address}/v1/predictions", labelled(2)],
        )
        assert b'requests_total{status="403"} 1.0' in service.request("GET", "/metrics")[1]
        assert service.report()["rows"]["read"] == 0


def test_prometheus_scrapes_it_and_the_rules_name_real_metrics(tmp_path):
    promtool = need_program("promtool")
    with live(tmp_path / "state", "--every", "1h", "--maturity", "1h", env=WITH_TOKEN) as service:
        rows = [r | {"label": n % 2, "segment": 'a"\\\nb'} for n, r in enumerate(predictions(600))]
        service.request("POST", "/v1/predictions", json.dumps(rows), BEARER)
        report = json.loads(service.request("GET", "/v1/report", None, BEARER)[1])
        metrics = service.request("GET", "/metrics", None, BEARER)[1]
        subprocess.run([promtool, "check", "metrics"], input=metrics, check=True)
        with scraped(service, tmp_path, [RULES]) as ask:
            found = ask("query", query="streameval_roc_auc")["result"]
            names, rules = ask("label/__name__/values"), ask("rules")["groups"][0]["rules"]
    values = {series["metric"]["view"]: float(series["value"][1]) for series in found}
    assert values["overall"] == report["overall"]["roc_auc"]
    assert values["mature"] == report["mature"]["roc_auc"]
    used = {name for rule in rules for name in re.findall(r"streameval_\w+", rule["query"])}
    assert "streameval_feed_silence_seconds" in used
    assert used <= set(names)


def test_the_example_rules_fire_when_they_should(tmp_path):
    def case(series, values, alert, fires):
        query = f'count(ALERTS{{alertname="{alert}",alertstate="firing"}})'
        samples = [{"labels": "{}", "value": 1}] if fires else []
        return {
            "interval": "1m",
            "input_series": [{"series": series, "values": values}],
            "promql_expr_test": [{"expr": query, "eval_time": "90m", "exp_samples": samples}],
        }

    rules = [
        ("ModelDrift", "streameval_open_incidents", "0x90", "1x90"),
        (
            "ModelUnhealthy",
            'streameval_health_finding{kind="predictions_stalled",status="warning"}',
            "0x90",
            "1x90",
        ),
        ("DecayProjected", "streameval_nowcast_projected_decay", "0x90", "1x90"),
        ("ModelRanksPoorly", 'streameval_roc_auc{view="last_mature_period"}', "0.9x90", "0.7x90"),
        ("PredictionsStopped", 'streameval_rows_total{kind="predictions"}', "0+5x90", "5x90"),
        ("LabelsStalled", "streameval_label_lag_seconds", "3600x90", "400000x90"),
        (
            "LabelsStopped",
            'streameval_feed_silence_seconds{kind="labels"}',
            "3600+60x90",
            "259000+60x90",
        ),
        ("KafkaLagging", "streameval_kafka_lag_messages", "0x80 50000x10", "0+1000x90"),
        ("KafkaFailing", "streameval_kafka_errors_total", "0x80 3x10", "0+20x90"),
        ("KafkaLostMessages", "streameval_kafka_missed_messages_total", "7x90", "0x80 7x10"),
        ("KafkaLostMessages", "streameval_kafka_resets_total", "1x90", "0x80 1x10"),
        ("RowsRejected", 'streameval_rejected_rows_total{reason="invalid"}', "4x90", "0+1x90"),
        ("RequestsRefused", 'streameval_refused_requests_total{status="422"}', "4x90", "0+1x90"),
        ("StorageFailing", "streameval_storage_errors_total", "0x90", "0+1x90"),
        ("MonitorDown", 'up{job="streameval"}', "1x90", "0x90"),
    ]
    cases = [
        case(series, values, alert, fires)
        for alert, series, *both in rules
        for fires, values in enumerate(both)
    ]
    (tmp_path / "cases.yml").write_text(json.dumps({"rule_files": [RULES], "tests": cases}))
    promtool = need_program("promtool")
    subprocess.run([promtool, "check", "rules", RULES], check=True)
    subprocess.run([promtool, "test", "rules", tmp_path / "cases.yml"], check=True)


def test_the_live_demo_raises_its_alarm():
    need_serve()
    hurried = (
        "import sys; from streameval.cli import demo, main;"
        "demo._LIVE_SPEED *= 50; main.main(sys.argv[1:])"
    )
    with Live(command=["-c", hurried, "demo", "--live"]) as demo:
        demo.until(lambda: "has ended" in "".join(demo.errors) and "ALARM" in "".join(demo.errors))
        report = demo.report()
        assert demo.stop() == 0
    assert report["rows"]["invalid"] == 0
    assert any(alarm["kind"] == "ranking" and alarm["active"] for alarm in report["alarms"])


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--host", "monitor.invalid"], "needs a token"),
        (["--port", "70000"], "--port 70000"),
        (["--time-format", "soon"], "--time-format"),
        (["--predictions-topic", "a"], "Kafka needs --kafka"),
        (["--labels-topic", "a", "--kafka-setting", "hunter2"], "number 1 must be KEY=VALUE"),
    ],
)
def test_bad_options_are_refused_before_anything_starts(
    tmp_path, capsys, monkeypatch, arguments, words
):
    need_serve()
    monkeypatch.setattr(server, "serving", lambda *_, **__: pytest.fail("it started"))
    with pytest.raises(SystemExit, match="2"):
        main(["monitor", "--state", str(tmp_path / "state"), *arguments])
    said = capsys.readouterr().err
    assert words in said
    assert "hunter2" not in said


def test_without_the_extras_all_imports_and_the_command_says_what_to_install(tmp_path):
    program = """
import importlib, pkgutil, sys
extras = "fastapi starlette uvicorn prometheus_client confluent_kafka".split()
sys.modules.update(dict.fromkeys(extras))
import streameval.service as service
for module in pkgutil.iter_modules(service.__path__, "streameval.service."):
    importlib.import_module(module.name)
from streameval.cli.main import main
main(["monitor", "--state", "state"])
"""
    done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True)
    assert done.returncode == 2
    assert b"pip install 'streameval[serve]'" in done.stderr
