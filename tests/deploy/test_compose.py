import json
import shutil
from pathlib import Path
from urllib.parse import quote

import pytest

from support.frames import frame
from support.processes import ROOT, fetch, free_port, program, run, running, wait_for

MONITORING = ROOT / "deploy/monitoring"


@pytest.mark.parametrize(("options", "ending"), [([], ""), (["--profile=cpu"], "-cpu")])
def test_compose_accepts_both_profiles(options, ending):
    config = json.loads(
        run(program("docker-compose"), *options, "config", "--format=json", cwd=ROOT).stdout
    )
    services = config["services"]
    assert set(services) == {f"export{ending}", f"triton{ending}", "prometheus", "grafana"}
    triton = services[f"triton{ending}"]
    assert {v["target"] for v in triton["volumes"] if v.get("read_only")} == {"/models", "/tls"}
    assert int(triton["shm_size"]) >= 2**30 and ("deploy" in triton) == (not ending)
    exposed = [
        p["target"]
        for s in services.values()
        for p in s.get("ports", [])
        if p.get("host_ip") != "127.0.0.1"
    ]
    assert exposed == [8001]
    for service in services.values():
        assert service["read_only"] and ":" in service["image"]
        assert all(
            Path(v["source"]).exists()
            for v in service["volumes"]
            if v["type"] == "bind" and v["target"] != "/tls"
        )
        if "build" in service:
            assert "\nUSER " in (ROOT / service["build"]["dockerfile"]).read_text()


def test_promtool_accepts_the_config_and_the_alerts_fire_when_they_should():
    run(program("promtool"), "check", "config", MONITORING / "prometheus.yml")
    assert (
        "SUCCESS" in run(program("promtool"), "test", "rules", MONITORING / "rules.test.yml").stdout
    )


def test_the_dashboard_has_data_from_a_real_prometheus(server, client, tmp_path):
    config = (MONITORING / "prometheus.yml").read_text().replace("5s", "500ms")
    (tmp_path / "prometheus.yml").write_text(
        config.replace("polypwatch-server:8002", f"127.0.0.1:{server.endpoints.metrics_port}")
    )
    shutil.copy(MONITORING / "rules.yml", tmp_path)
    panels = json.loads((MONITORING / "grafana/dashboard.json").read_text())["panels"]
    waiting, port = {target["expr"] for panel in panels for target in panel["targets"]}, free_port()
    waiting.add('nv_inference_request_failure{reason="REJECTED"}')  # an alert's

    def answered(query):
        status, body = fetch(port, f"/api/v1/query?query={quote(query)}")
        assert status != 400, body
        rows = json.loads(body)["data"]["result"] if status == 200 else []
        return rows and all(row["value"][1] != "NaN" for row in rows)

    def all_answered():
        client.analyze(frame())
        waiting.difference_update(list(filter(answered, waiting)))
        return not waiting

    options = [
        f"--config.file={tmp_path}/prometheus.yml",
        f"--storage.tsdb.path={tmp_path}/data",
        f"--web.listen-address=127.0.0.1:{port}",
    ]
    with running(program("prometheus"), *options, log=tmp_path / "log"):
        wait_for(all_answered)
        wait_for(lambda: answered('polypwatch_frames_total{status="polyp"} > 0'))
