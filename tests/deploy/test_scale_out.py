import shutil

import kubernetes_validate
import pytest
import yaml

from polypwatch import TLS, Client, Room, State, UnreachableError
from polypwatch_serving.triton.endpoints import Endpoints
from polypwatch_serving.triton.server import TritonServer
from support.frames import frame, moving
from support.processes import (
    ROOT,
    free_port,
    metric,
    program,
    run,
    running,
    triton_process,
    wait_for,
)

CHART = ROOT / "deploy/helm"


@pytest.fixture
def balancer_env(certificates, tmp_path):
    """The balancer's environment, with the secret laid out as the chart mounts it."""
    tls = shutil.copytree(certificates / "server", tmp_path / "tls")
    (tls / "key.pem").rename(tls / "cert.pem.key")
    return {"TLS": str(tls), "LISTEN": f"127.0.0.1:{free_port()}"}


@pytest.mark.parametrize("values", [[], ["--set=weights.claim=mine,weights.folder=v2"]])
def test_the_chart_renders_to_valid_objects(values, balancer_env, tmp_path):
    run(program("helm"), "lint", "--strict", CHART, *values)
    objects = list(
        yaml.safe_load_all(run(program("helm"), "template", "suite", CHART, *values).stdout)
    )
    for each in objects:
        kubernetes_validate.validate(each, "1.33", strict=True)
    named = {(each["kind"], each["metadata"]["name"]): each for each in objects}
    (triton,) = named["Deployment", "suite-server"]["spec"]["template"]["spec"]["containers"]
    assert triton["resources"]["limits"]["nvidia.com/gpu"] == 1
    assert triton["readinessProbe"]["exec"]["command"][-1] == "probe"
    (scaled_on,) = named["HorizontalPodAutoscaler", "suite-server"]["spec"]["metrics"]
    (rule,) = yaml.safe_load((CHART / "files/adapter-values.yaml").read_text())["rules"]["custom"]
    assert scaled_on["pods"]["metric"]["name"] == rule["name"]["as"]
    (tmp_path / "haproxy.cfg").write_text(
        named["ConfigMap", "suite-balancer"]["data"]["haproxy.cfg"]
    )
    run(program("haproxy"), "-c", "-f", tmp_path / "haproxy.cfg", env=balancer_env)


def test_load_spreads_over_two_servers_and_rooms_outlive_one(
    repository, certificates, balancer_env, tmp_path
):
    secured = Endpoints(tls=TLS.from_folder(certificates / "server"))
    tls, address = TLS.from_folder(certificates / "rooms/room-1"), balancer_env["LISTEN"]
    with TritonServer(repository, secured) as first, TritonServer(repository, secured) as second:
        servers = "".join(f"    server s{i} {s.address}\n" for i, s in enumerate((first, second)))
        config = tmp_path / "haproxy.cfg"
        config.write_text((CHART / "files/haproxy.cfg").read_text() + servers)
        with (
            running(
                program("haproxy"), "-db", "-f", config, log=tmp_path / "log", env=balancer_env
            ),
            Client(address, tls=tls) as client,
            Client(address, tls=TLS(tls.ca)) as nameless,
            Room(address, tls=tls, stale_ms=3000) as room,
        ):
            wait_for(client.is_ready)
            for _ in range(12):  # over one connection
                client.analyze(frame())
            wait_for(
                lambda: all(
                    metric(s.endpoints.metrics_port, "polypwatch_frames_total") >= 4
                    for s in (first, second)
                )
            )
            with pytest.raises(UnreachableError):
                nameless.analyze(frame())

            wait_for(lambda: room.submit(moving(room.counts.submitted)).tracks)
            triton_process(first).kill()
            analysed = room.counts.analysed
            wait_for(
                lambda: (
                    room.submit(moving(room.counts.submitted))
                    and room.counts.analysed > analysed + 15
                )
            )
            view = room.view()
            assert view.state in (State.LIVE, State.DEGRADED) and [t.id for t in view.tracks] == [1]
            assert room.counts.failed <= 2  # at most those that were in flight
