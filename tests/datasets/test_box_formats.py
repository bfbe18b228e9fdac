"""The same three frames in every format."""

import json

import numpy as np
import pytest
from factories import load_example_sign
from PIL import Image

import signtree
from signtree import SigntreeError
from signtree.datasets.source import DatasetSource, read_dataset, read_training_set

FRAME_SIZE = (400, 200)
CLASS_NAMES = ["no", "stop", "give-way"]
# Each frame's split, then each sign's class and box. The last frame shows no sign.
FRAMES = {
    "a": ("train", [("stop", (40, 20, 120, 100)), ("give-way", (300, 100, 400, 200))]),
    "b": ("test", [("stop", (200, 50, 260, 110))]),
    "c": ("train", []),
}


def write_file(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8")


def write_frame(path, name):
    frame = Image.new("RGB", FRAME_SIZE, "grey")
    for label, (left, top, right, bottom) in FRAMES[name][1]:
        frame.paste(
            load_example_sign(label).crop((6, 6, 90, 90)).resize((right - left, bottom - top)),
            (left, top),
        )
    path.parent.mkdir(parents=True, exist_ok=True)
    frame.save(path)


def format_voc(name):
    objects = "".join(
        f"<object><name>{label}</name><part><name>pole</name></part><bndbox><xmin>{x + 1}</xmin>"
        f"<ymin>{y + 1}.0</ymin><xmax>{right}</xmax><ymax>{bottom}</ymax></bndbox></object>"
        for label, (x, y, right, bottom) in FRAMES[name][1]
    )
    size = "<size><width>400</width><height>200</height></size>"
    return f"<annotation><filename>old.jpg</filename>{size}{objects}</annotation>"


def write_labelimg(root):
    for name, (split_name, _) in FRAMES.items():
        write_frame(root / split_name / f"{name}.JPG", name)
        write_file(root / split_name / f"{name}.xml", format_voc(name))


def write_voc(root):
    for name in FRAMES:
        write_frame(root / "JPEGImages" / f"{name}.jpg", name)
        write_file(root / "Annotations" / f"{name}.xml", format_voc(name))
    write_file(root / "ImageSets/Main/trainval.txt", "a\nc\n")
    write_file(root / "ImageSets/Main/test.txt", "b\n")


def write_coco(root):
    # An unused category 0, and gaps in the ids.
    category_ids = {"signs": 0, "give-way": 7, "stop": 3}
    for split_name in ("train", "test"):
        data = {"images": [], "annotations": []}
        for index, name in enumerate(
            frame_name for frame_name in FRAMES if FRAMES[frame_name][0] == split_name
        ):
            write_frame(root / f"{split_name}2017" / f"{name}.png", name)
            data["images"].append(
                {"id": index, "file_name": f"{name}.png", "width": 400, "height": 200}
            )
            data["annotations"] += [
                {
                    "image_id": index,
                    "category_id": category_ids[label],
                    "bbox": [x, y, right - x, bottom - y],
                }
                for label, (x, y, right, bottom) in FRAMES[name][1]
            ]
        data["categories"] = [{"id": index, "name": name} for name, index in category_ids.items()]
        write_file(root / f"annotations/instances_{split_name}2017.json", data)


def write_roboflow(root):
    for name, (split_name, annotations) in FRAMES.items():
        write_frame(root / split_name / "images" / f"{name}.jpg", name)
        rows = []
        for label, box in annotations:
            x, y, right, bottom = np.divide(box, FRAME_SIZE * 2)
            box_row = [(x + right) / 2, (y + bottom) / 2, right - x, bottom - y]
            polygon = [x, y, right, y, (x + right) / 2, bottom]
            rows.append(
                " ".join(map(str, [CLASS_NAMES.index(label), *(polygon if rows else box_row)]))
            )
        write_file(root / split_name / "labels" / f"{name}.txt", "\n".join(rows))
    write_file(
        root / "data.yaml",
        "train: ../train/images\ntest: ../test/images\nnames: [no, stop, give-way]",
    )


def write_darknet(root):
    write_roboflow(root)
    (root / "data.yaml").unlink()
    for path in list(root.glob("*/*/*")):
        path.rename(path.parent.parent / path.name)
    write_file(root / "classes.txt", "\n".join(CLASS_NAMES))


def write_gtsdb(root):
    for split_name in ("train", "test"):
        rows = ""
        for name in (frame_name for frame_name in FRAMES if FRAMES[frame_name][0] == split_name):
            write_frame(root / split_name / f"{name}.jpg", name)
            rows += "".join(
                f"{name}.ppm;{x};{y};{right - 1};{bottom - 1};{label}\n"
                for label, (x, y, right, bottom) in FRAMES[name][1]
            )
        write_file(root / split_name / "gt.txt", rows * 2)


def write_mtsd(root):
    for name, (_, annotations) in FRAMES.items():
        write_frame(root / "images" / f"{name}.jpg", name)
        extra = [("other-sign", (0, 0, 9, 9)), ("stop", (395, 0, 5, 9))]
        objects = [
            {"label": label, "bbox": dict(zip(["xmin", "ymin", "xmax", "ymax"], box, strict=True))}
            for label, box in annotations + extra
        ]
        content = {"width": 400, "height": 200, "ispano": True, "objects": objects}
        write_file(root / f"mtsd_v2_fully_annotated/annotations/{name}.json", content)
    write_file(root / "mtsd_v2_fully_annotated/splits/train.txt", "a\nc\n")
    write_file(root / "mtsd_v2_fully_annotated/splits/test.txt", "b\n")


def write_csv(root):
    rows = "File name,Class,xmin,ymin,xmax,ymax,Split\n"
    for name, (split_name, annotations) in FRAMES.items():
        write_frame(root / "photos" / f"{name}.jpg", name)
        for label, box in annotations:
            rows += f"C:\\old\\photos\\{name}.JPG,{label},{','.join(map(str, box))},{split_name}\n"
    write_file(root / "labels.csv", rows)


def write_labelme(root):
    for name, (split_name, annotations) in FRAMES.items():
        write_frame(root / split_name / f"{name}.png", name)
        shapes = [{"label": "pole", "points": [[1, 1], [9, 9]], "shape_type": "line"}]
        for label, (left, top, right, bottom) in annotations:
            center_y = (top + bottom) / 2
            # A rectangle may be drawn from any corner.
            shape_type, points = "rectangle", [[right, top], [left, bottom]]
            if label == "give-way":
                shape_type, points = "polygon", [[left, top], [right, top], [left + 9, bottom]]
            elif split_name == "test":
                shape_type, points = "circle", [[(left + right) / 2, center_y], [left, center_y]]
            shapes.append({"label": label, "points": points, "shape_type": shape_type})
        document = {"shapes": shapes, "imagePath": "..\\old.png", "imageData": None}
        write_file(root / split_name / f"{name}.json", document)


def write_cvat(root):
    shapes_by_frame = {
        "a": '<box label="stop" xtl="40" ytl="20.00" xbr="120" ybr="100"><attribute/></box>'
        '<polygon label="give-way" points="300,100;400,100;350.5,200"/>',
        "b": '<ellipse label="stop" cx="230" cy="80" rx="30" ry="30" rotation="40"/>',
        "c": '<tag label="night"/>',
    }
    images = ""
    for name, (split_name, _) in FRAMES.items():
        write_frame(root / "images" / split_name / f"{name}.jpg", name)
        attributes = f'name="{name}.jpg" subset="{split_name.title()}" width="400" height="200"'
        images += f"<image {attributes}>{shapes_by_frame[name]}</image>\n"
    write_file(root / "annotations.xml", f"<annotations>{images}</annotations>")


WRITERS = [
    write_labelme,
    write_cvat,
    write_labelimg,
    write_voc,
    write_coco,
    write_roboflow,
    write_darknet,
    write_gtsdb,
    write_mtsd,
    write_csv,
]


def get_annotations(dataset):
    boxes = dataset.boxes.round(1).tolist()
    return [
        (dataset.classes[label].id, tuple(box))
        for label, box in zip(dataset.labels, boxes, strict=True)
    ]


def assert_expected_annotations(root):
    assert get_annotations(read_dataset(root, "train")) == FRAMES["a"][1]
    assert get_annotations(read_dataset(root, "test")) == FRAMES["b"][1]
    assert read_dataset(root, "train").failures == ()


@pytest.mark.parametrize("write_dataset", WRITERS)
def test_all_formats_give_same_annotations_with_bom_and_crlf(tmp_path, write_dataset):
    write_dataset(tmp_path)
    assert_expected_annotations(tmp_path)
    for path in tmp_path.rglob("*"):
        if path.suffix in (".txt", ".csv", ".json", ".xml", ".yaml"):
            text = path.read_text().replace("\n", "\r\n\r\n")
            path.write_bytes(text.encode("utf-8-sig"))
    assert_expected_annotations(tmp_path)


@pytest.mark.parametrize("write_dataset", WRITERS)
def test_evaluate_crops_boxes_in_all_formats(tmp_path, write_dataset):
    write_dataset(tmp_path)
    write_file(tmp_path / "classes.csv", "id,code\nstop,DE:206\ngive-way,DE:205\n")
    result = signtree.evaluate(tmp_path)
    assert (result.images, result.accuracy) == (1, 1)


@pytest.mark.parametrize("target", ["coco", "yolo"])
@pytest.mark.parametrize("write_dataset", [write_voc, write_roboflow, write_gtsdb])
def test_convert_keeps_boxes_splits_and_empty_frames(tmp_path, write_dataset, target, command):
    write_dataset(tmp_path / "in")
    assert (
        command("convert", tmp_path / "in", "--out", tmp_path / "out", "--format", target).status
        == 0
    )
    assert_expected_annotations(tmp_path / "out")
    assert len(read_dataset(tmp_path / "out", "train").empty_frames) == 1


def test_convert_to_folders_sanitizes_directory_names(tmp_path):
    write_csv(tmp_path / "in")
    labels = tmp_path / "in/labels.csv"
    write_file(labels, labels.read_text().replace("give-way", "../=1+1"))
    assert signtree.convert(labels, tmp_path / "out", "folders").signs == 3
    train = read_dataset(tmp_path / "out", "train")
    assert [(sign_class.id, sign_class.name) for sign_class in train.classes] == [
        ("_._=1+1", "../=1+1"),
        ("stop", "stop"),
    ]
    assert [prediction.code for prediction in signtree.load().classify(train.paths)] == [
        "DE:205",
        "DE:206",
    ]
    with pytest.raises(SigntreeError, match="lies inside"):
        signtree.convert(tmp_path / "in", tmp_path / "in/out", "coco")


@pytest.mark.parametrize(
    ("write_dataset", "file", "row", "problem"),
    [
        (
            write_csv,
            "labels.csv",
            "a.jpg,stop,390,0,480,50,train",
            r"line 5: .* outside .* 400x200",
        ),
        (write_csv, "labels.csv", "a.jpg,stop,50,0,40,50,train", "line 5: has an empty box"),
        (write_csv, "labels.csv", "gone.jpg,stop,0,0,9,9,train", "line 5: names gone.jpg"),
        (write_csv, "labels.csv", "a.jpg,NaN,0,0,9,9,train", "line 5: has 'NaN' as its label"),
        (write_csv, "labels.csv", "a.jpg,#REF!,0,0,9,9,train", "line 5: has '#REF!' as its label"),
        (write_gtsdb, "train/gt.txt", "a.ppm;1;x;5;5;stop", "line 5: has 'x' as top"),
        (
            write_roboflow,
            "train/labels/a.txt",
            "\n3 .5 .5 .1 .1",
            "line 3: has the unknown class 3",
        ),
        (write_roboflow, "train/labels/a.txt", "\n1 50 50 10 10", "line 3: .* outside"),
        (write_roboflow, "train/labels/a.txt", "\n1 .5 .5", "line 3: is neither"),
        (
            write_roboflow,
            "train/labels/gone.txt",
            "1 0.5 0.5 0.1 0.1",
            "gone.txt: labels a missing image",
        ),
        (write_labelimg, "train/c.xml", "<", r"c.xml: is not valid XML \(.*line 1"),
    ],
)
def test_invalid_annotation_is_reported_and_rest_is_read(
    tmp_path, write_dataset, file, row, problem
):
    write_dataset(tmp_path)
    with open(tmp_path / file, "a") as labels:
        labels.write(row)
    dataset = read_dataset(tmp_path, "train")
    assert get_annotations(dataset) == FRAMES["a"][1]
    with pytest.raises(SigntreeError, match=problem):
        raise dataset.failures[0]


def test_unknown_coco_category_fails_command(tmp_path, command):
    write_coco(tmp_path / "in")
    file = tmp_path / "in/annotations/instances_train2017.json"
    write_file(file, file.read_text().replace('"category_id": 7', '"category_id": 8'))
    result = command("convert", file, "--out", tmp_path / "out")
    assert (result.status, "annotations[1]: has the unknown category 8" in result.err) == (1, True)


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tiff"])
def test_boxes_refer_to_upright_image_at_any_scale(tmp_path, suffix):
    write_labelimg(tmp_path)
    path = tmp_path / "test/b.JPG"
    exif = Image.Exif()
    exif[274] = 6
    with Image.open(path) as frame:
        rotated = frame.resize((200, 100)).transpose(Image.Transpose.ROTATE_90)
    path.unlink()
    rotated.save(path.with_suffix(f".{suffix}"), exif=exif)
    assert get_annotations(read_dataset(tmp_path, "test")) == [("stop", (100, 25, 130, 55))]
    rotated.save(path.with_suffix(f".{suffix}"))
    with pytest.raises(SigntreeError, match=r"image of 400x200, but .* is 100x200"):
        read_dataset(tmp_path, "test")


def test_roboflow_copies_share_a_track(tmp_path):
    for split_name, name in [
        ("train", "a_jpg.rf.1f"),
        ("train", "b_jpg.rf.2e"),
        ("valid", "a_jpg.rf.3d"),
    ]:
        write_frame(tmp_path / split_name / "images" / f"{name}.jpg", "b")
        write_file(tmp_path / split_name / "labels" / f"{name}.txt", "0 0.5 0.5 0.2 0.2")
    dataset, validation_mask = read_training_set(tmp_path)
    assert (dataset.track_ids.tolist(), validation_mask.tolist()) == (
        [0, 1, 0],
        [False, False, True],
    )


def test_csv_reads_crops_without_boxes_and_ignores_predictions(tmp_path, command):
    for name in ("stop", "give-way"):
        (tmp_path / name).mkdir()
        load_example_sign(name).save(tmp_path / name / "1.png")
    write_file(tmp_path / "predictions.csv", command("classify", tmp_path, "--format", "csv").out)
    assert [sign_class.id for sign_class in read_dataset(tmp_path, "test").classes] == [
        "give-way",
        "stop",
    ]
    write_file(
        tmp_path / "truth.csv", "My signs\n\nimage;label\nstop/1.png;14\ngive-way\\1.png;13\n"
    )
    assert DatasetSource(tmp_path).splits == [None]
    assert signtree.evaluate(tmp_path).accuracy == 1
    write_file(tmp_path / "truth.csv", "image,label\n1.png,14\n")
    with pytest.raises(SigntreeError, match=r"line 2: names 1.png, which may be"):
        read_dataset(tmp_path, "test")


def test_train_crops_boxes_from_frames(tmp_path, quick_recipe):
    write_coco(tmp_path / "data")
    out = signtree.train(
        tmp_path / "data", tmp_path / "m.signtree", recipe=quick_recipe, epochs=1
    ).path
    assert [
        prediction.best_guess
        for prediction in signtree.load(out).classify(map(load_example_sign, CLASS_NAMES[1:]))
    ] == CLASS_NAMES[1:]


def test_label_spelling_variants_are_one_class(tmp_path):
    write_csv(tmp_path)
    with open(tmp_path / "labels.csv", "a") as labels:
        labels.write("b.jpg,STOP.,0,0,30,30,test\n")
    assert [label for label, _ in get_annotations(read_dataset(tmp_path, "test"))] == [
        "stop",
        "stop",
    ]


def test_yolo_config_is_found_by_content_or_name(tmp_path):
    write_roboflow(tmp_path)
    (tmp_path / "data.yaml").rename(tmp_path / "signs.yml")
    (tmp_path / "signs.yml").write_bytes(
        (tmp_path / "signs.yml").read_bytes().replace(b"\n", b"\r")
    )
    assert_expected_annotations(tmp_path)
    (tmp_path / "signs.yml").rename(tmp_path / "data.yaml").write_text("")
    with pytest.raises(SigntreeError, match=r"data.yaml: is not a valid YOLO"):
        read_dataset(tmp_path, "train")


def test_convert_to_yolo_adds_no_splits(tmp_path):
    write_gtsdb(tmp_path / "in")
    signtree.convert(tmp_path / "in/test", tmp_path / "out", "yolo")
    assert DatasetSource(tmp_path / "out").splits == [None]


def write_yolo_session(directory, class_names, list_name="classes.txt"):
    """Write frame `b`, whose one sign is a stop sign, with the session's own class list."""
    write_frame(directory / "images" / f"{directory.name}.jpg", "b")
    line = f"{class_names.index('stop')} 0.575 0.4 0.15 0.3"
    write_file(directory / "labels" / f"{directory.name}.txt", line)
    if list_name == "data.yaml":
        write_file(directory / list_name, f"train: images\nval: images\nnames: {class_names}")
    elif list_name:
        write_file(directory / list_name, "\n".join(class_names))


@pytest.mark.parametrize("list_name", ["classes.txt", "labels/classes.txt", "a.names", "data.yaml"])
def test_each_yolo_directory_uses_its_own_class_list(tmp_path, list_name):
    write_yolo_session(tmp_path / "monday", ["stop", "give-way"], list_name)
    write_yolo_session(tmp_path / "tuesday", ["give-way", "stop"], list_name)
    assert get_annotations(read_dataset(tmp_path)) == FRAMES["b"][1] * 2


def test_yolo_labels_between_differing_class_lists_are_reported(tmp_path):
    write_yolo_session(tmp_path / "monday", ["stop", "give-way"])
    write_yolo_session(tmp_path / "tuesday", ["give-way", "stop"])
    write_yolo_session(tmp_path / "friday", ["give-way", "stop"], list_name=None)
    dataset = read_dataset(tmp_path)
    assert (len(dataset), dataset.empty_frames) == (2, ())
    assert "friday.txt: has no class list" in str(dataset.failures[0])


@pytest.mark.parametrize("key", ["val", "validation", "valid"])
@pytest.mark.parametrize("file_name", ["data.yaml", "signs.yaml"])
def test_yolo_config_accepts_nc_without_names_and_validation_aliases(tmp_path, key, file_name):
    write_roboflow(tmp_path)
    (tmp_path / "data.yaml").unlink()
    write_file(tmp_path / "network.yaml", "nc: 80\nbackbone: []")
    write_file(tmp_path / file_name, f"train: train/images\n{key}: test/images\nnc: 3")
    dataset, validation_mask = read_training_set(tmp_path)
    assert [label for label, _ in get_annotations(dataset)] == ["1", "2", "1"]
    assert validation_mask.tolist() == [False, False, True]


def read_one_row_csv(root, headings, cells):
    write_frame(root / "b.jpg", "b")
    write_file(root / "labels.csv", f"filename,class,{headings}\nb.jpg,stop,{cells}\n")
    return read_dataset(root)


@pytest.mark.parametrize(
    ("headings", "cells"),
    [
        ("bbox_x,bbox_y,bbox_width,bbox_height", "200,50,60,60"),
        ("width,height,Box X,Box Y,Box W,Box H", "400,200,200,50,60,60"),
        ("bbox_x1,bbox_y1,bbox_x2,bbox_y2", "200,50,260,110"),
        ("left,top,width,height", "200,50,60,60"),
        ("x_center,y_center,w,h", "230,80,60,60"),
    ],
)
def test_csv_box_heading_variants_give_same_box(tmp_path, headings, cells):
    assert get_annotations(read_one_row_csv(tmp_path, headings, cells)) == FRAMES["b"][1]


@pytest.mark.parametrize(
    ("headings", "cells"),
    [
        ("links,oben,rechts,unten", "200,50,260,110"),
        ("start_x,start_y,end_x,end_y", "200.5,50.5,260.5,110.5"),
        ("region", '"[200, 50, 60, 60]"'),
    ],
)
def test_csv_with_unknown_box_headings_is_rejected(tmp_path, headings, cells):
    with pytest.raises(SigntreeError, match=f"may be boxes: {headings.split(',')[0]}"):
        read_one_row_csv(tmp_path, headings, cells)


def test_csv_warns_of_other_numeric_columns(tmp_path):
    dataset = read_one_row_csv(tmp_path, "latitude,longitude,remark", "51.2,10.4,dirty")
    assert dataset.get_box(0) is None
    assert [warning.split(": ")[-1] for warning in dataset.warnings] == ["latitude", "longitude"]


@pytest.mark.parametrize(
    ("shape", "expected_box"),
    [
        ('box xtl="100" ytl="80" xbr="200" ybr="120" rotation="90"', (130, 50, 170, 150)),
        ('mask left="10" top="20" width="30" height="40" rle="0, 1200"', (10, 20, 40, 60)),
        ("tag", None),
    ],
)
def test_cvat_shape_gives_its_bounding_box(tmp_path, shape, expected_box):
    write_frame(tmp_path / "images/b.jpg", "b")
    image = f'<image name="b.jpg"><{shape} label="stop"/></image>'
    write_file(tmp_path / "annotations.xml", f"<annotations>{image}</annotations>")
    assert read_dataset(tmp_path).get_box(0) == expected_box


def test_cvat_video_format_is_rejected(tmp_path):
    write_file(tmp_path / "annotations.xml", "<annotations><track/></annotations>")
    with pytest.raises(SigntreeError, match="Export it as CVAT for images"):
        read_dataset(tmp_path)


def test_yolo_export_that_lists_no_images_is_read_beside_another(tmp_path):
    write_yolo_session(tmp_path / "monday", ["stop", "give-way"], "data.yaml")
    write_yolo_session(tmp_path / "tuesday", ["give-way", "stop"], list_name=None)
    write_file(tmp_path / "tuesday/data.yaml", "names: [give-way, stop]")
    assert get_annotations(read_dataset(tmp_path)) == FRAMES["b"][1] * 2
