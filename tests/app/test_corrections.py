"""The correction loop: analyse, export, correct, import, fine-tune and compare."""

import csv
import json
import shutil
import zipfile

import pytest
import supervision

from polypwatch import BadInputError
from polypwatch_app.labelling.candidates import Quotas, short_lists
from polypwatch_app.labelling.export import export_frames
from polypwatch_app.media.demo_clip import PICTURE, render_screen
from polypwatch_app.reports import Report, load_report, write_report
from polypwatch_serving.synthetic import Bump
from polypwatch_training.data.manifest import Manifest
from polypwatch_training.data.sources import Source, add_source
from support.frames import moving, write_video
from support.processes import polypwatch

QUOTAS = Quotas(per_polyp=3, doubtful=10)
COCO_FILE = "annotations/instances_default.json"


def bump_at(index):
    return Bump(350 - 18 * index, 270 - 8 * index, 58)


@pytest.fixture(scope="module")
def results(server, tmp_path_factory):
    """A polyp that wanders, one that stays in place, and one that the endoscopist dismissed."""
    folder = tmp_path_factory.mktemp("loop")
    for name, start_s in (("Jane Doe.mp4", 3), ("dismissed.mp4", 40)):
        frames = (render_screen(start_s + 2 * index, [bump_at(index)]) for index in range(8))
        write_video(folder / "in" / name, frames, rate=4)
    write_video(folder / "in/steady.mp4", map(moving, range(8)), rate=4)
    out = folder / "results"
    polypwatch("analyze", folder / "in", "--out", out, "--no-annotate", "--server", server.address)
    for stem, changes in {
        "dismissed": {"dismissed": True},
        "Jane Doe": {"diagnosis": "neoplastic"},
    }.items():
        write_report(load_report(out / f"{stem}.report.json").with_review(1, changes), out / stem)
    return out


@pytest.fixture(scope="module")
def exports(results):
    for kind in ("coco", "yolo"):
        polypwatch("data", "export", kind, results, "--out", results.parent / kind)
    return results.parent


def listed(export):
    with (export / "frames.csv").open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def read_back(export, kind):
    if kind == "coco":
        return supervision.DetectionDataset.from_coco(
            str(export / "images/default"), str(export / COCO_FILE)
        )
    parts = "train/images", "train/labels", "data.yaml"
    return supervision.DetectionDataset.from_yolo(*(str(export / part) for part in parts))


def imported(folder, kind, manifest, **options):
    add_source(manifest, Source(kind, folder, folder.name, **options))
    return Manifest.load(manifest).frames


def test_it_picks_a_few_of_each_polyp_and_no_near_duplicates(exports):
    rows = listed(exports / "coco")
    reasons = {
        name: [row["reason"] for row in rows if row["video"] == name]
        for name in {row["video"] for row in rows}
    }
    assert reasons == {
        "Jane Doe.mp4": ["polyp 1"] * 3,
        "dismissed.mp4": ["dismissed finding 1"] * 3,
        "steady.mp4": ["polyp 1"],
    }


@pytest.mark.parametrize("kind", ["coco", "yolo"])
def test_another_library_reads_the_boxes_in_the_cropped_picture(exports, kind):
    dataset = read_back(exports / kind, kind)
    assert dataset.classes == ["polyp", "neoplastic", "non_neoplastic"]
    by_name = {path.rpartition("/")[2]: (image, found) for path, image, found in dataset}
    assert len(by_name) == 7
    for row in listed(exports / kind):
        image, found = by_name[row["file"]]
        assert image.shape[1::-1] == pytest.approx(PICTURE[2:], abs=12)
        assert len(found) == (row["video"] != "dismissed.mp4")
        if row["video"] == "Jane Doe.mp4":
            x, y, radius = bump_at(int(row["frame"]))[:3]
            assert found.xyxy[0] == pytest.approx(
                (x - radius, y - radius, x + radius, y + radius), abs=25
            )
            assert dataset.classes[found.class_id[0]] == "neoplastic"


@pytest.mark.parametrize(
    ("kind", "labels"),
    [("coco", {COCO_FILE}), ("yolo", {"data.yaml", "train.txt", "train/classes.txt"})],
)
def test_the_archive_is_the_layout_and_names_no_patient(exports, kind, labels):
    with zipfile.ZipFile(exports / kind / "cvat.zip") as archive:
        assert {name for name in archive.namelist() if "video-" not in name} == labels
    assert b"Jane" not in (exports / kind / "cvat.zip").read_bytes()


def line(frame, scores=(), marked=False, **keys):
    box = {"xyxy": [10, 10, 50, 50], "label": "neoplastic"}
    polyps = [box | {"score": score} for score in scores]
    tracks = [box | {"id": 1}] * marked
    usual = {"picture": [0, 0, 99, 99], "gate": None, "outside": False}
    return (
        usual | {"frame": frame, "time_s": float(frame), "polyps": polyps, "tracks": tracks} | keys
    )


def test_doubtful_frames_come_by_their_doubt_and_never_from_near_the_outside():
    times = dict.fromkeys(("first_seen_s", "alert_s", "last_seen_s", "picture_s"), 0)
    finding = {
        "id": 1,
        "label": "neoplastic",
        "confidence": 1,
        "picture": "data:image/jpeg;base64,",
    }
    report = Report(name="a", duration_s=9, polyps=[finding | times], timeline=[])
    lines = [
        line(0, [0.9], marked=True),
        line(1, [0.5], marked=True),
        line(2, marked=True),
        line(3, marked=True, gate="blurry"),
        line(4, [0.8]),
        line(5),
        line(6, [0.8]),
        line(7, outside=True, time_s=6.2),
    ]
    doubtful = short_lists(lines, report, QUOTAS)[-1].candidates
    assert [(each.frame, each.reason) for each in doubtful] == [
        (4, "box that did not last"),
        (2, "marker without a detection"),
        (1, "low score"),
    ]
    assert not any(each.candidates for each in short_lists(lines, report, Quotas(0, 0)))


def test_an_export_overwrites_nothing(results, exports):
    with pytest.raises(BadInputError, match="may hold corrections"):
        export_frames(results, exports / "coco", "coco", QUOTAS)


def test_a_video_that_has_changed_is_named_and_the_rest_are_exported(results, tmp_path, capsys):
    video = results.parent / "in/steady.mp4"
    kept = video.rename(tmp_path / "kept.mp4")
    try:
        shutil.copy(video.with_name("dismissed.mp4"), video)
        exported = export_frames(results, tmp_path / "out", "yolo", Quotas(1, 0))
    finally:
        kept.replace(video)
    assert (exported.failures, exported.frames) == (1, {"Jane Doe.mp4": 1, "dismissed.mp4": 1})
    assert "steady.mp4: it has changed" in capsys.readouterr().err


def test_corrections_replace_earlier_labels_and_a_video_stays_one_patient(exports, tmp_path):
    manifest = tmp_path / "site.json"
    rows = listed(exports / "coco")
    (tmp_path / "patients.csv").write_text(f"file,patient\n{rows[0]['file']},P 7")
    before = imported(exports / "coco", "coco", manifest, table=tmp_path / "patients.csv")
    assert [frame.group for frame in before] == ["P 7"] * 3 + [row["patient"] for row in rows[3:]]
    assert len({(frame.group, frame.split) for frame in before}) == 3

    # Label Studio renames its uploads, and this export has one frame, in a split of its own.
    stem = rows[1]["file"].removesuffix(".jpg")
    (tmp_path / "corrected/test/labels").mkdir(parents=True)
    (tmp_path / f"corrected/test/labels/0a1b2c3d-{stem}.txt").write_text("")
    after = imported(tmp_path / "corrected", "yolo", manifest, images=exports / "yolo")
    assert after[:-1] == (before[0], *before[2:])
    assert (after[-1].boxes, after[-1].group, after[-1].split) == ((), "P 7", before[1].split)


def test_one_video_cannot_be_two_patients(exports, tmp_path):
    first, second, *_ = listed(exports / "coco")
    (tmp_path / "t.csv").write_text(f"file,patient\n{first['file']},A\n{second['file']},B")
    with pytest.raises(BadInputError, match="from one video"):
        imported(exports / "coco", "coco", tmp_path / "site.json", table=tmp_path / "t.csv")


def test_the_whole_loop(exports, tmp_path):
    corrected = shutil.copytree(exports / "coco", tmp_path / "corrected")
    content = json.loads((corrected / COCO_FILE).read_text())
    content["annotations"][0]["bbox"] = [280, 200, 130, 130]
    (corrected / COCO_FILE).write_text(json.dumps(content))
    split_of = {"Jane Doe.mp4": "train", "dismissed.mp4": "train", "steady.mp4": "val"}
    rows = "".join(f"{row['file']},{split_of[row['video']]}\n" for row in listed(corrected))
    (tmp_path / "splits.csv").write_text(f"file,split\n{rows}")

    site = tmp_path / "site.json"
    polypwatch(
        "data",
        "import",
        "coco",
        exports / "coco",
        "--out",
        site,
        "--table",
        tmp_path / "splits.csv",
    )
    assert (
        "replace 7 earlier" in polypwatch("data", "import", "coco", corrected, "--out", site).stderr
    )
    frames = Manifest.load(site).frames
    assert (len(frames), frames[0].boxes[0].xyxy) == (7, (280, 200, 410, 330))

    (tmp_path / "recipe.toml").write_text("afp_net.steps = 2\nafp_net.batch_size = 2")
    new = tmp_path / "new"
    done = polypwatch(
        *("train", "--data", site, "--out", new, "--weights", "default"),
        *("--network", "afp_net", "--recipe", tmp_path / "recipe.toml"),
    )
    _, before, after, *_ = next(row.split() for row in done.stdout.splitlines() if "recall" in row)
    assert (float(before), float(after)) == (1, 1)
    assert json.loads((new / "weights.json").read_text())["runs"][-1]["frames"] == {"corrected": 6}
