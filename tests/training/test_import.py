import json
import shutil
from collections import Counter

import cv2
import numpy as np
import pytest
import tifffile

from polypwatch import BadInputError
from polypwatch_training.data.check import check, shared_patients
from polypwatch_training.data.manifest import Frame, Manifest
from polypwatch_training.data.outlines import fill
from polypwatch_training.data.pictures import load_picture
from polypwatch_training.data.public import load_data
from polypwatch_training.data.splits import split_by_patient
from support.exports import BOX, IMAGE, Folder
from support.frames import frame
from support.processes import polypwatch


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path)


def mask(value=255, dtype=np.uint8):
    return cv2.ellipse(
        np.zeros((100, 200, *np.shape(value)), dtype), (80, 50), (40, 30), 0, 0, 360, value, -1
    )


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("masks/a.png", mask()),
        ("masks/a.jpg", mask()),
        ("masks/a.png", cv2.imdecode(cv2.imencode(".jpg", mask())[1], 0)),
        ("masks/a.png", mask(1)),
        ("masks/a.png", mask(1, np.uint16)),
        ("masks/a.png", mask((0, 0, 128))),
        ("Ground Truth/A.TIF", mask()),
        ("images/a_mask.bmp", mask()),
    ],
)
def test_every_kind_of_mask_gives_the_one_box(folder, name, content):
    folder.put("images/a.jpg"), folder.put(name, content)
    assert folder.boxes("masks") == [[pytest.approx((40, 20, 121, 81, None), abs=1)]]


def test_colours_are_classes_even_where_they_touch(folder):
    both = np.zeros_like(IMAGE)
    both[16:80, 32:96], both[16:80, 96:160] = (0, 0, 255), (0, 255, 0)
    folder.put("images/a.jpg"), folder.put("masks/a.jpg", both)
    with pytest.raises(BadInputError, match="no class is given for green"):
        folder.load("masks", colours={"red": "bad"})
    assert folder.boxes("masks", colours={"red": "bad", "green": "fine"}) == [
        [(32, 16, 96, 80, "bad"), (96, 16, 160, 80, "fine")]
    ]


def test_sequences_that_repeat_a_stem_and_cvc_tiffs(folder):
    for name, content in (("one", mask()), ("two", mask(0))):
        folder.put(f"masks/{name}/0.png", content)
        tifffile.imwrite(
            folder.put(f"images/{name}/0.tif"),
            IMAGE,
            photometric="minisblack",
            planarconfig="contig",
        )
    assert folder.boxes("masks") == [[(40, 20, 121, 81, None)], ()]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("masks/b.png", mask(), "no mask"),
        ("masks/a.png", mask()[:50], "is 200x50"),
        ("masks/a.jpg", mask(1), "as PNG"),
    ],
)
def test_a_bad_mask_is_named(folder, name, content, cause):
    folder.put("images/a.jpg"), folder.put(name, content)
    with pytest.raises(BadInputError, match=rf"a\.\w+: .*{cause}"):
        folder.load("masks")
    assert not folder.manifest.exists()


def coco(image=None, **changes):
    images = [
        {"id": 0, "file_name": r"C:\export\images\a.JPG", "width": 200, "height": 100}
        | (image or {})
    ]
    annotation = {"id": 0, "image_id": 0, "category_id": 17, "bbox": [40, 20, 80, 60]} | changes
    content = {"images": [*images, {"id": 5, "file_name": "b.jpg"}], "annotations": [annotation]}
    return "\ufeff" + json.dumps(content | {"categories": [{"id": 17, "name": "adenoma"}]})


def test_coco(folder):
    folder.put("images/a.jpg"), folder.put("images/b.jpg"), folder.put("labels.json", coco())
    assert folder.boxes("coco") == [[(*BOX, "adenoma")], ()]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (coco(category_id=1), "annotations.0: no category"),
        (coco(bbox=[1, 2, 3]), "annotations.0.bbox"),
        (coco(bbox=[150, 20, 180, 60]), "outside the 200x100 image"),
        (coco({"width": 400}), "for a 400x100 image"),
        (coco({"file_name": "c.jpg"}), "no image c.jpg"),
        ('{\n"images": [,', ":2: not JSON"),
    ],
)
def test_bad_coco_is_named(folder, text, cause):
    folder.put("a.jpg"), folder.put("b.jpg"), folder.put("labels.json", text)
    with pytest.raises(BadInputError, match=rf"labels\.json.*{cause}"):
        folder.load("coco")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (None, None),
        ("", ()),
        ("\ufeff1 0.4 0.5 0.4 0.6\r\n\r\n", [(*BOX, "SSL")]),
        ("0 0.2 0.2 0.6 0.2 0.6 0.8 0.3 0.7", [(*BOX, None)]),
        ("0 0.5 0.5 1.0004 1.0004", [(0, 0, 200, 100, None)]),
    ],
)
def test_yolo(folder, text, expected):
    folder.put("images/a.jpg"), folder.put("images/b.jpg"), folder.put("labels/b.txt", "")
    folder.put("labels/classes.txt", "\ufeffpolyp\r\nSSL\r\n")
    if text is not None:
        folder.put("labels/a.txt", text)
    assert folder.boxes("yolo") == [expected, ()]


@pytest.mark.parametrize(
    "line",
    [
        "0 0,4 0,5 0,4 0,6",
        "0 80 50 80 60",
        "0 .4 .5 .4",
        "3 .4 .5 .4 .6",
        "0 nan .5 .4 .6",
        "0 .4 .5 0 .6",
    ],
)
def test_a_bad_yolo_line_is_named(folder, line):
    folder.put("a.jpg"), folder.put("a.txt", f"0 .4 .5 .4 .6\n{line}\n")
    with pytest.raises(BadInputError, match=r"a\.txt:2: "):
        folder.load("yolo")


def real_colon(folder, table):
    found = "<object><name>lesion</name><unique_id>001-002_1</unique_id><bndbox><xmin>40</xmin><xmax>120</xmax><ymin>20</ymin><ymax>80</ymax></bndbox></object>"
    for index, objects in enumerate([found, ""]):
        folder.put(f"001-002_frames/001-002_{index}.jpg")
        folder.put(
            f"001-002_annotations/001-002_{index}.xml", f"<annotation>\n{objects}</annotation>"
        )
    folder.put("lesion_info.csv", table)


@pytest.mark.parametrize(
    "table",
    [
        "unique_object_id,size,histology_class\n001-002_1,3,AD\n",
        '\ufeffsep=;\r\nLesions of 2024;;\r\n;;\r\nUnique Object ID;size; Histology_Class \r\n"001-002_1";3,5; ad \r\n;;\r\n',
        "histology_class\tunique_object_id\t\nAD\t001-002_1\t",
    ],
)
def test_real_colon_with_its_table_as_spreadsheets_save_it(folder, table):
    real_colon(folder, table)
    assert folder.boxes("voc", renames={"AD": "neoplastic"}) == [[(*BOX, "neoplastic")], ()]
    assert {f.group for f in Manifest.load(folder.manifest).frames} == {"001-002"}


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("001-002_9,AD", r"_0\.xml:2: .* no lesion '001-002_1'"),
        ("001-002_1,XX", r"csv:2: 'XX'"),
        ("001-002_1,AD\n001-002_1,HP", "csv:3: an earlier row"),
    ],
)
def test_bad_histology_is_named(folder, rows, cause):
    real_colon(folder, f"unique_object_id,histology_class\n{rows}")
    with pytest.raises(BadInputError, match=cause):
        folder.load("voc")


def test_class_folders_split_by_patient_and_the_manifest_can_move(folder, tmp_path_factory):
    for patient in range(20):
        for name in ("normal", "feces", "serrated"):
            folder.put(f"{name}/p{patient}/0.png")
    frames = folder.load("classes").frames
    assert {(f.has_polyp, f.is_obscured, f.is_crop) for f in frames} == {
        (False, None, False),
        (None, True, False),
        (None, None, True),
    }
    pairs = {(f.group, f.split) for f in frames}
    assert sorted(split for _, split in pairs) == ["test"] * 3 + ["train"] * 14 + ["val"] * 3
    moved = shutil.move(folder.path.parent, tmp_path_factory.mktemp("moved") / "site")
    assert all(f.file.exists() for f in Manifest.load(moved / "manifest.json").frames)


def test_a_masks_shape_reaches_training(folder):
    shape = np.zeros((100, 200), np.uint8)
    shape[20:80, 40:60] = shape[60:80, 40:100] = shape[5, 150:190] = 255  # an L, and a hairline
    folder.put("images/a.png"), folder.put("masks/a.png", shape)
    (imported,) = folder.load("masks").frames
    drawn = fill(load_picture(imported).outlines, 200)[:100]
    assert (drawn != shape).sum() < 0.1 * np.count_nonzero(shape)


def version_1(**box):
    boxes = [{"xyxy": BOX, "label": "adenoma"} | box]
    frames = [{"file": "a.png", "source": "old", "group": "1", "split": "train", "boxes": boxes}]
    return json.dumps({"format_version": 1, "frames": frames, "repairs": ["a.png: clamped"]})


def test_a_version_1_manifest_opens_and_takes_more_sources(folder):
    folder.put("../a.png"), folder.put("../manifest.json", version_1())
    (old,) = Manifest.load(folder.manifest).frames
    assert load_picture(old).xyxy.tolist() == [pytest.approx(BOX)]
    folder.put("images/b.png"), folder.put("masks/b.png", mask())
    both = folder.load("masks")
    assert (both.frames[0], both.repairs) == (old, ("a.png: clamped",))
    assert json.loads(folder.manifest.read_text())["format_version"] == 2


@pytest.mark.parametrize("outline", ["", "1,2 3", "1;2", "1,2,3", "1.5,2", [[1, 2]]])
def test_a_damaged_outline_is_named(folder, outline):
    with pytest.raises(BadInputError, match=r"frames\.0\.boxes\.0\.outline"):
        Manifest.load(folder.put("m.json", version_1(outline=outline)))


def test_a_newer_manifest_is_refused(tmp_path):
    (tmp_path / "m.json").write_text('{"format_version": 99}')
    with pytest.raises(BadInputError, match="upgrade PolypWatch"):
        Manifest.load(tmp_path / "m.json")


def test_the_check_finds_leaks_by_patient_and_by_content(folder):
    folder.put("polyp/a.png", frame()), folder.put("polyp/other.png", frame(0)[::-1])
    folder.put(
        "polyp/renamed.jpg", cv2.resize(frame(), None, fx=0.6, fy=0.6, interpolation=cv2.INTER_AREA)
    )
    table = folder.put(
        "t.csv", "File;Patient;Split\na.png;1;train\nother;1;Val\nrenamed.jpg;2;test\n"
    )
    polypwatch("data", "import", "classes", folder.path, "--out", folder.manifest, "--table", table)
    findings = check(Manifest.load(folder.manifest))
    assert [error.split()[0] for error in findings.errors] == ["patient", "duplicate"]
    assert "renamed.jpg" in findings.errors[1] and "no polyp-free frames" in findings.warnings[0]
    done = polypwatch(
        "data", "check", folder.manifest, "--sheet", folder.path / "sheet.png", check=False
    )
    assert done.returncode == 1 and "patient 1 of set is in train and val" in done.stdout
    assert cv2.imread(str(folder.path / "sheet.png")).std() > 10


def test_cvc_clinicdb_has_the_papers_646_polyps_and_is_only_for_testing(public_data, tmp_path):
    shutil.copytree(public_data / "cvc-clinicdb", tmp_path / "cvc-clinicdb")
    frames = load_data(tmp_path).frames
    assert (len(frames), sum(len(f.boxes) for f in frames), {f.split for f in frames}) == (
        612,
        646,
        {"test"},
    )


def test_the_check_finds_a_patient_who_is_in_two_sources(tmp_path):
    def frame_of(source, group, split):
        return Frame(file=tmp_path / source / "1.png", source=source, group=group, split=split)

    patient = frame_of("2025", "P 7", "train"), frame_of("2026", "p\u00a07", "test")
    assert shared_patients(Manifest(frames=patient)) == [
        "patient P 7 of 2025 and 2026 is in test and train"
    ]
    same_file_name = frame_of("2025", "1", "train"), frame_of("2026", "1", "test")
    assert shared_patients(Manifest(frames=same_file_name)) == []


@pytest.mark.parametrize("at_a_time", [1, 2, 5, 20])
def test_patients_are_split_alike_however_many_are_imported_at_a_time(tmp_path, at_a_time):
    known = []
    for first in range(0, 20, at_a_time):
        names = map(str, range(first, first + at_a_time))
        known += split_by_patient([Frame(file=tmp_path, source="s", group=n) for n in names], known)
    assert Counter(frame.split for frame in known) == {"train": 14, "val": 3, "test": 3}
