"""What Roboflow, CVAT and Label Studio really export."""

import json
import math

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st

from polypwatch import BadInputError
from polypwatch_training.data.check import check
from polypwatch_training.data.importers.common import Import
from support.exports import BOX, IMAGE, Folder
from support.processes import polypwatch

LINE = "0 0.4 0.5 0.4 0.6\n"


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path)


def coco(*names, **fields):
    images = [{"id": number, "file_name": name} for number, name in enumerate(names)]
    annotation = {"image_id": 0, "category_id": 1, "bbox": [40, 20, 80, 60]} | fields
    categories = [{"id": 1, "name": "polyp"}]
    return json.dumps({"images": images, "annotations": [annotation], "categories": categories})


def voc(extra=""):
    box = "<bndbox><xmin>40</xmin><ymin>20</ymin><xmax>120</xmax><ymax>80</ymax></bndbox>"
    return f"<annotation><object><name>polyp</name>{box}{extra}</object></annotation>"


def fill(folder, files):
    for name, content in files.items():
        folder.put(name, content)


def splits(manifest):
    return {frame.file.stem: frame.split for frame in manifest.frames}


# In each layout, a is for testing and b for validation, which no draw of two would give.
LAYOUTS = {
    "roboflow yolo": ("yolo", {"test/images/a.jpg": IMAGE, "test/labels/a.txt": LINE, "valid/images/b.jpg": IMAGE, "valid/labels/b.txt": "", "README.dataset.txt": "# Polyps 2024"}),
    "ultralytics folders": ("yolo", {"images/held/a.jpg": IMAGE, "labels/held/a.txt": LINE, "images/dev/b.jpg": IMAGE, "labels/dev/b.txt": "", "data.yaml": "val: images/dev\ntest: ../images/held\nnames: [polyp]"}),
    "darknet lists": ("yolo", {"obj/a.jpg": IMAGE, "obj/a.txt": LINE, "obj/b.jpg": IMAGE, "obj/b.txt": "", "test.txt": "data/obj/a.jpg\r\n", "valid.txt": "data/obj/b.jpg\ndata/obj/gone.jpg", "train.txt": ""}),
    "cvat coco": ("coco", {"images/a.jpg": IMAGE, "images/b.jpg": IMAGE, "annotations/instances_Test.json": coco("a.jpg"), "annotations/instances_Validation.json": coco("b.jpg")}),
    "roboflow coco": ("coco", {"test/a.jpg": IMAGE, "valid/b.jpg": IMAGE, "test/_annotations.coco.json": coco("a.jpg"), "valid/_annotations.coco.json": coco("b.jpg")}),
    "cvat voc": ("voc", {"JPEGImages/a.jpg": IMAGE, "JPEGImages/b.jpg": IMAGE, "SegmentationClass/a.png": IMAGE, "Annotations/a.xml": voc(), "Annotations/b.xml": voc(), "ImageSets/Main/test.txt": "a", "ImageSets/Main/val.txt": "b", "ImageSets/Main/trainval.txt": "b"}),
    "masks": ("masks", {"TestDataset/images/a.jpg": IMAGE, "TestDataset/masks/a.png": 0 * IMAGE, "val/b.jpg": IMAGE, "val/b_mask.png": 0 * IMAGE}),
    "classes": ("classes", {"test/normal/a.jpg": IMAGE, "normal/valid/b.jpg": IMAGE}),
}  # fmt: skip


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_split_that_the_data_brings_is_kept(folder, layout):
    kind, files = LAYOUTS[layout]
    fill(folder, files)
    manifest = folder.load(kind)
    assert splits(manifest) == {"a": "test", "b": "val"}
    assert all(frame.is_boxed for frame in manifest.frames)


def test_the_users_word_overrules_the_exports_splits(folder):
    fill(folder, LAYOUTS["roboflow yolo"][1])
    table = folder.put("../t.csv", "file,split\na.jpg,Training\n")
    assert splits(folder.load("yolo", table=table)) == {"a": "train", "b": "val"}
    folder.manifest.unlink()
    command = "data", "import", "yolo", folder.path, "--out", folder.manifest
    assert "--new-splits" in polypwatch(*command, "--patient-pattern", "images").stderr
    folder.manifest.unlink()
    manifest = folder.load("yolo", patient_pattern="images", new_splits=True)
    assert splits(manifest) == {"a": "train", "b": "train"}


def test_one_part_of_an_export_keeps_its_split(folder):
    fill(folder, LAYOUTS["roboflow yolo"][1])
    folder.path /= "test"
    assert splits(folder.load("yolo")) == {"a": "test"}


def test_frames_that_cvat_lists_as_train_for_want_of_a_split_are_split(folder):
    for name in range(7):
        fill(folder, {f"obj_train_data/{name}.jpg": IMAGE, f"obj_train_data/{name}.txt": LINE})
    folder.put("train.txt", "".join(f"data/obj_train_data/{name}.jpg\n" for name in range(7)))
    assert set(splits(folder.load("yolo")).values()) == {"train", "val", "test"}


def test_copies_of_one_frame_are_one_group(folder):
    for number in range(7):
        for copy in ("0a1b", "9f8e"):
            stem = f"2024010{number}-frame_jpg.rf.{copy}{number}"
            fill(folder, {f"{stem}.jpg": IMAGE, f"{stem}.txt": LINE})
    manifest = folder.load("yolo")
    assert len({(frame.group, frame.split) for frame in manifest.frames}) == 7
    assert "no patient ids" in check(manifest).warnings[-1]


@pytest.mark.parametrize(
    ("kind", "files"),
    [
        ("yolo", {"0.jpg": IMAGE, "0.txt": "", "frame_000005.txt": LINE}),
        ("yolo", {"0.jpg": IMAGE, "0.txt": LINE, "frame_000005.txt": ""}),
        ("voc", {"0.jpg": IMAGE, "0.xml": voc(), "frame_000005.xml": voc()}),
        ("masks", {"0.jpg": IMAGE, "masks/0.png": IMAGE, "masks/frame_000005.png": IMAGE}),
    ],
)
def test_labels_that_pair_with_no_image_are_an_error(folder, kind, files):
    fill(folder, files)
    with pytest.raises(BadInputError, match=r"frame_000005\.\w+: no image has its stem"):
        folder.load(kind)
    assert not folder.manifest.exists()


@pytest.mark.parametrize(
    ("kind", "name", "text"),
    [
        ("yolo", "labels/0a1b2c3d-a.txt", LINE),
        ("yolo", "labels/0a1b2c3d__a.txt", LINE),
        ("yolo", "labels/0a1b2c3d__one%5Cimages%5Ca.txt", LINE),
        ("coco", "result.json", coco("../../media/upload/1/0a1b2c3d-a.jpg")),
        ("coco", "result.json", coco("/data/local-files/?d=a.jpg")),
    ],
)
def test_labels_from_label_studio_find_their_images_elsewhere(folder, kind, name, text):
    fill(folder, {name: text, "../frames/a.jpg": IMAGE, "../frames/not-labelled.jpg": IMAGE})
    with pytest.raises(BadInputError, match="--images"):
        folder.load(kind)
    assert folder.boxes(kind, images=folder.path / "../frames") == [[(*BOX, None)]]


TURNED = "<attributes><attribute><name>rotation</name><value>90.0</value></attribute></attributes>"


@pytest.mark.parametrize(
    ("kind", "name", "text", "expected"),
    [
        ("coco", "a.json", coco("a.jpg", attributes={"rotation": 90.0}), (50, 10, 110, 90)),
        ("coco", "a.json", coco("a.jpg", attributes={"rotation": 0, "occluded": True}), BOX),
        ("coco", "a.json", coco("a.jpg", bbox=[], segmentation=[[40, 20, 120, 30, 70, 80]]), BOX),
        ("coco", "a.json", coco("a.jpg", ignore=0, iscrowd=0, bbox_mode=1), BOX),
        ("voc", "a.xml", voc(TURNED), (50, 10, 110, 90)),
    ],
)
def test_a_field_that_changes_a_box_is_read(folder, kind, name, text, expected):
    fill(folder, {"a.jpg": IMAGE, name: text})
    assert folder.boxes(kind) == [[(*expected, None)]]


@pytest.mark.parametrize(
    ("kind", "name", "text", "cause"),
    [
        ("coco", "a.json", coco("a.jpg", rotation=30), "rotation is 30"),
        ("coco", "a.json", coco("a.jpg", bbox_mode=0), "bbox_mode is 0"),
        ("coco", "a.json", coco("a.jpg", ignore=1), "ignore is 1"),
        ("coco", "a.json", coco("a.jpg", bbox=[40, 20, 80, 60, 30]), "bbox"),
        ("coco", "a.json", coco("a.jpg", bbox=[0.2, 0.2, 0.4, 0.6]), "shares of the image"),
        ("coco", "a.json", coco("a.jpg", bbox=None), "neither a bbox nor a polygon"),
        ("voc", "a.xml", voc("<angle>0.5</angle>"), "<angle> turns the box"),
        ("yolo", "a.txt", "0 0.4 0.5 0.4 0.6 0.9", "5 values"),
        ("yolo", "a.txt", "0 0.4 0.5 0.4 0.6 0.9 1", "6 values"),
    ],
)
def test_a_field_that_changes_a_box_in_an_unknown_way_is_refused(folder, kind, name, text, cause):
    fill(folder, {"a.jpg": IMAGE, name: text})
    with pytest.raises(BadInputError, match=cause):
        folder.load(kind)


@given(st.floats(2, 90), st.floats(2, 90), st.floats(-720, 720))
def test_a_turned_box_is_bounded_by_its_corners(tmp_path_factory, width, height, degrees):
    half = np.array([width, height]) / 2
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    corners = 100 + half * [(-1, -1), (1, -1), (1, 1), (-1, 1)] @ [[cos, sin], [-sin, cos]]
    into = Import(tmp_path_factory.getbasetemp(), "set")
    box = into.box((*(100 - half), *(100 + half)), "", (200, 200), "here", degrees)
    assert box.xyxy == pytest.approx((*corners.min(axis=0), *corners.max(axis=0)), abs=1e-4)


def test_the_points_of_a_pose_are_no_polygon(folder):
    text = "0 0.4 0.5 0.4 0.6 0.3 0.3 0.5 0.5"
    fill(folder, {"a.jpg": IMAGE, "a.txt": text, "data.yaml": "kpt_shape: [2, 2]\nnames: [polyp]"})
    assert folder.boxes("yolo") == [[(*BOX, None)]]


def test_a_repeated_box_is_one_and_a_repair(folder):
    names = "polyp\nadenoma\nserrated"
    fill(folder, {"a.jpg": IMAGE, "a.txt": 2 * LINE + "1" + LINE[1:], "classes.txt": names})
    manifest = folder.load("yolo")
    assert [box.label for box in manifest.frames[0].boxes] == ["adenoma"]
    assert manifest.repairs == ("set/a.jpg: dropped 2 repeats of a box",)
    folder.put("a.txt", f"1{LINE[1:]}2{LINE[1:]}")
    with pytest.raises(BadInputError, match="both adenoma and serrated"):
        folder.load("yolo")


@pytest.mark.parametrize(
    ("name", "text", "label"),
    [
        ("data.yaml", "names:\n  hyperplastic : 0\n  adenoma : 1", "adenoma"),
        ("data.yaml", "names: {'1': adenoma, '0': hyperplastic}", "adenoma"),
        ("data.yaml", "names: [yes, no]", "no"),
        ("_darknet.labels", "hyperplastic\nadenoma", "adenoma"),
        ("polyps.names", "\nhyperplastic\r\n\r\nadenoma \r\n", "adenoma"),
    ],
)
def test_every_way_of_naming_yolo_classes(folder, name, text, label):
    fill(folder, {"a.jpg": IMAGE, "a.txt": "1" + LINE[1:], name: text})
    assert folder.boxes("yolo") == [[(*BOX, label)]]


def test_each_part_of_an_export_has_its_own_class_names(folder):
    for part in ("adenoma", "serrated"):
        fill(folder, {f"{part}/a.jpg": IMAGE, f"{part}/a.txt": LINE, f"{part}/classes.txt": part})
    assert folder.boxes("yolo") == [[(*BOX, "adenoma")], [(*BOX, "serrated")]]


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"data.yaml": "names: {a: 0, b: 0}"}, "its own number"),
        ({"data.yaml": "names: classes.txt"}, "must be a list"),
        ({"data.yaml": "names: [a]", "classes.txt": "b"}, "name the classes differently"),
    ],
)
def test_class_names_that_are_ambiguous_are_refused(folder, files, cause):
    fill(folder, {"a.jpg": IMAGE, "a.txt": LINE} | files)
    with pytest.raises(BadInputError, match=cause):
        folder.load("yolo")


def painted(left, right, background=(0, 0, 0)):
    """Two regions that touch, in BGR."""
    mask = np.full_like(IMAGE, background)
    mask[20:80, 40:80] = left
    mask[20:80, 80:120] = right
    return mask


LABEL_MAP = (
    "# label:color_rgb:parts:actions\nbackground:0,128,0::\nadenoma:48,112,32::\nSSL:1,1,1::\n"
)
ADENOMA = (32, 112, 48)


@pytest.mark.parametrize(
    ("files", "labels"),
    [
        ({"SegmentationClass/a.png": painted(ADENOMA, 1, (0, 128, 0))}, ["SSL", "adenoma"]),
        ({"SegmentationClass/a.png": painted(1, 2)[..., 0]}, ["adenoma", "SSL"]),
        ({"SegmentationClass/a.png": painted(ADENOMA, ADENOMA), "SegmentationObject/a.png": painted((0, 0, 128), (0, 128, 0))}, ["adenoma"] * 2),
    ],
)  # fmt: skip
def test_cvats_segmentation_masks(folder, files, labels):
    fill(folder, {"JPEGImages/a.jpg": IMAGE, "labelmap.txt": LABEL_MAP} | files)
    (boxes,) = folder.boxes("masks")
    assert [box[4] for box in boxes] == labels
    assert sorted(box[:4] for box in boxes) == [(40, 20, 80, 80), (80, 20, 120, 80)]


def test_a_colour_that_the_label_map_lacks_is_refused(folder):
    fill(
        folder,
        {
            "a.jpg": IMAGE,
            "labelmap.txt": LABEL_MAP,
            "SegmentationClass/a.png": painted(ADENOMA, 99),
        },
    )
    with pytest.raises(BadInputError, match=r"no class for its colour \(99, 99, 99\)"):
        folder.load("masks")


def test_roboflows_masks(folder):
    table = "Pixel Value, Class\n0, _background_\n1, adenoma\n2, polyp"
    fill(folder, {"a.jpg": IMAGE, "a_mask.png": painted(1, 2)[..., 0], "_classes.csv": table})
    assert folder.boxes("masks") == [[(40, 20, 80, 80, "adenoma"), (80, 20, 120, 80, None)]]


def test_labels_for_a_tiff_of_several_pages_are_refused(folder):
    folder.put("a.txt", LINE)
    tifffile.imwrite(folder.path / "a.tif", np.stack([IMAGE, IMAGE]))
    with pytest.raises(BadInputError, match="2 pages"):
        folder.load("yolo")


def test_ids_that_look_alike_are_one_patient(folder):
    ids = ["P 7-1", "P\u00a07-1", "p  7\u20111", "\u200bP 7-1"]
    for number in range(len(ids)):
        folder.put(f"normal/{number}.png")
    rows = "".join(f"{number}.png,{name}\n" for number, name in enumerate(ids))
    manifest = folder.load("classes", table=folder.put("t.csv", f"file,patient\n{rows}"))
    assert {frame.group for frame in manifest.frames} == {"P 7-1"}
