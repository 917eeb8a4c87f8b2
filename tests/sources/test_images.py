import io

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from pipeline_runtime.errors import SpecError
from pipeline_runtime.sources import limits
from pipeline_runtime.sources.formats import images
from pipeline_runtime.sources.reader import ReadOptions, input_files, read_file
from pipeline_runtime.spec.source import Source
from tests.sources.readers import gather, read_path

CLASSES = {"image": "image", "label": "string"}


def encoded(mode="RGB", kind="PNG", **options):
    Image.linear_gradient("L").resize((40, 30)).convert(mode).save(
        out := io.BytesIO(), kind, **options
    )
    return out.getvalue()


def write(folder, contents):
    for name, data in contents.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)


def test_class_folders_keep_each_files_bytes_and_reject_bad_ones_by_name(tmp_path):
    exif, blank = Image.Exif(), Image.new("RGB", (40, 30))
    exif[0x0112] = 6
    good = {
        "cat/bit.png": encoded("1"),
        "cat/gif.jpg": encoded("P", "GIF"),
        "cat/grey.JPG": encoded("L", "JPEG"),
        "dog/no_suffix": encoded(),
        "dog/rgba.png": encoded("RGBA"),
        "dog/turned.jpeg": encoded("RGB", "JPEG", exif=exif),
    }
    bad = {
        "cat/cut.jpg": (encoded("RGB", "JPEG")[:-40], "cut off"),
        "cat/empty.jpg": (b"", "is empty"),
        "cat/end.png": (encoded()[:-2], "cut off"),
        "cat/moving.webp": (encoded("RGB", "WEBP", save_all=True, append_images=[blank]), "WebP"),
        "dog/palette.bmp": (encoded("P", "BMP"), "palette"),
        "dog/scan.tif": (encoded("RGB", "TIFF"), "is not a JPEG"),
    }
    junk = ("LICENSE.txt", ".DS_Store", "cat/Thumbs.db", ".ipynb_checkpoints/a.png")
    write(tmp_path, good | {n: d for n, (d, _) in bad.items()} | dict.fromkeys(junk, b"junk"))
    result = read_path(tmp_path, CLASSES, format="images")
    assert result.rows == [{"image": data, "label": name[:3]} for name, data in good.items()]
    assert result.pieces == 1
    assert [reject["file"] for reject in result.rejects] == list(bad)
    for reject in result.rejects:
        assert reject["file"] in reject["reason"]
        assert bad[reject["file"]][1] in reject["reason"]
    assert read_path(tmp_path, CLASSES, piece_bytes=500).rows == result.rows


def test_a_huge_image_is_rejected_before_it_is_decoded(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "IMAGE_PIXELS", 1000)
    write(tmp_path, {"a/a.png": encoded()})
    assert "pixels" in read_path(tmp_path, CLASSES).reasons[1]


def test_a_folder_has_no_other_columns(tmp_path):
    write(tmp_path, {"a/a.png": encoded()})
    assert read_path(tmp_path, {**CLASSES, "file": "string"}).column("file") == ["a/a.png"]
    with pytest.raises(SpecError, match="no 'price'"):
        read_path(tmp_path, {**CLASSES, "price": "float"})


@pytest.mark.parametrize("piece_bytes", [200, 1 << 20])
def test_a_table_points_to_its_images(tmp_path, monkeypatch, piece_bytes):
    monkeypatch.setattr(images, "PIECE_BYTES", piece_bytes)
    table = "photo,n\nimg/a.png,1\n,2\nimg/no.png,3\nimg\\a.png,4\nmemory://a.png,5\nimg,6\nimg/a.png,x\n"
    write(tmp_path, {"img/a.png": encoded(), "table.csv": table.encode()})
    columns = {"photo": "image", "n": "int"}
    result = read_path(tmp_path, columns)
    assert result.column("photo") == [encoded(), None, encoded()]
    assert list(result.reasons) == [4, 6, 7, 8]
    assert result.reasons[4].startswith("'img/no.png' was not found")
    read_options = ReadOptions(source=Source(path=str(tmp_path)), columns=columns)
    referenced = images.referenced_files(read_options, input_files(str(tmp_path)))
    assert set(referenced) == {str(tmp_path / "img/a.png")}


def test_a_table_may_hold_the_bytes_themselves(tmp_path):
    pq.write_table(pa.table({"photo": [encoded(), b"junk", None]}), tmp_path / "a.parquet")
    result = read_path(tmp_path, {"photo": "image"})
    assert (result.column("photo"), list(result.reasons)) == ([encoded(), None], [2])


def test_one_image_or_a_table_can_stand_in_for_the_folder(tmp_path):
    write(tmp_path, {"a.png": encoded(), "list.jsonl": b'{"image": "a.png"}\n'})
    source = Source(path="elsewhere", format="images")
    read_options = ReadOptions(source=source, columns=CLASSES, wanted=("image",))
    for name in ("a.png", "list.jsonl"):
        assert gather(read_options, read_file(read_options, tmp_path / name)).rows == [
            {"image": encoded()}
        ]


@pytest.mark.parametrize(
    ("name", "count", "classes"), [("flowers", 300, 2), ("omniglot_greek", 480, 24)]
)
def test_public_image_folders(shared, name, count, classes):
    result = read_path(shared / "data" / name, CLASSES, format="images")
    assert (len(result.rows), len(set(result.column("label"))), result.rejects) == (
        count,
        classes,
        [],
    )
