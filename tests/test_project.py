import inspect
import json
import os
import re
import sys
import sysconfig
import tomllib

import cv2
import pytest
from typer.testing import CliRunner

import polypwatch
from polypwatch_app.commands import app
from support.frames import frame
from support.processes import ROOT, run

PACKAGES = [
    "client/polypwatch",
    *(f"{n}/polypwatch_{n}" for n in ("serving", "training", "export", "app")),
]


@pytest.mark.parametrize(
    ("module", "absent"),
    [
        ("polypwatch", {"torch", "pydantic", "av", "PIL", "rich"}),
        ("polypwatch_app.hosting.container", {"torch", "av", "typer", "onnx", "filelock"}),
        (
            "polypwatch_app.commands, polypwatch_app.analysis.batch, polypwatch_app.live.web",
            {"torch", "onnx"},
        ),
    ],
)
def test_each_install_needs_only_its_own_libraries(module, absent):
    loaded = run(sys.executable, "-c", f"import sys, {module}; print(*sys.modules)").stdout.split()
    assert not absent & set(loaded)


def test_the_base_install_is_the_thin_client():
    base = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    assert [re.split(r"[>\[]", name)[0] for name in base] == [
        "numpy",
        "opencv-python-headless",
        "tritonclient",
    ]


def test_the_docs_list_every_public_name():
    reference = (ROOT / "docs/client.md").read_text()
    assert [name for name in polypwatch.__all__ if f"`{name}" not in reference] == []


@pytest.mark.parametrize("name", polypwatch.__all__)
def test_every_public_name_has_an_example_and_its_parameters(name):
    public = getattr(polypwatch, name)
    assert ">>>" in public.__doc__
    if name in ("AsyncClient", "Client", "Recording", "Rect", "Room", "TLS"):
        assert [
            p for p in inspect.signature(public).parameters if f"{p}:" not in public.__doc__
        ] == []


def test_links_in_the_docs_lead_somewhere():
    for page in [*ROOT.glob("*.md"), *(ROOT / "docs").glob("*.md")]:
        for file, anchor in re.findall(r"]\((?!http)([^)#]*)#?([^)]*)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists(), f"{page.name}: {file}"
            if anchor:
                titles = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
                anchors = [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]
                assert anchor in anchors, f"{page.name}: {file}#{anchor}"


@pytest.mark.parametrize(
    "command",
    ["", *["analyze", "watch", "serve", "export", "certs", "capacity", "train", "pack", "doctor", "calibrate", "evaluate", "data"], "study", "data export", "data import", "data check"],
)  # fmt: skip
def test_each_commands_help_has_an_example(command):
    text = CliRunner().invoke(app, [*command.split(), "--help"], env={"COLUMNS": "160"}).output
    assert re.search(rf"Examples?:\s+polypwatch {command}", text)
    assert "<bool>" not in text


def test_the_version():
    assert CliRunner().invoke(app, ["--version"]).output == f"polypwatch {polypwatch.__version__}\n"
    assert f"## {polypwatch.__version__}" in (ROOT / "CHANGELOG.md").read_text()


def test_the_server_starts_from_a_project_that_is_only_on_pythonpath(tmp_path):
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv")
    folders = [sysconfig.get_path("purelib"), *(str((ROOT / p).parent) for p in PACKAGES)]
    cv2.imwrite(str(tmp_path / "still.png"), frame())
    analyze = tmp_path / "venv/bin/python", "-m", "polypwatch_app", "analyze", "still.png"
    env = {"PATH": os.defpath, "PYTHONPATH": os.pathsep.join(folders)}
    run(*analyze, "--out", "out", cwd=tmp_path, env=env)
    assert json.loads((tmp_path / "out/frames.jsonl").read_text())["status"] == "polyp"


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_install_outside_the_checkout_runs_the_main_job(origin, tmp_path):
    pip, home = [sys.executable, "-m", "pip", "--quiet"], tmp_path / "venv"
    requirement = f"git+{ROOT.as_uri()}"
    if origin == "wheel":
        run(*pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, ROOT)
        (requirement,) = tmp_path.glob("*.whl")
    run(sys.executable, "-m", "venv", "--without-pip", home)
    run(*pip, "--python", home / "bin/python", "install", "--no-deps", requirement)
    # Borrow the dependencies. A folder that a .pth names has no .pth read, so not our checkout.
    (site,) = home.glob("lib/*/site-packages")
    (site / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    where = run(
        home / "bin/python", "-c", "import polypwatch_serving as p; print(p.__file__)", cwd=tmp_path
    )
    assert where.stdout.startswith(str(home))

    cv2.imwrite(str(tmp_path / "still.png"), frame())
    env = {"PATH": os.defpath}  # no environment is activated
    env |= {"XDG_CACHE_HOME": str(tmp_path / "cache")} if origin == "wheel" else {}
    run(home / "bin/polypwatch", "analyze", "still.png", "--out", "out", cwd=tmp_path, env=env)
    assert json.loads((tmp_path / "out/frames.jsonl").read_text())["status"] == "polyp"
