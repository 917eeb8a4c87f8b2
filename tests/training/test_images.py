import io
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image, ImageOps

from pipeline_runtime.artifacts.tfrecords.schema import FeatureInfo
from tests.support.pictures import encode, odd_pictures

pytestmark = pytest.mark.slow


def decode(files, size=(8, 12), method="bilinear"):
    from pipeline_runtime.input_pipeline.images import decode_images

    feature = FeatureInfo(
        name="x",
        key="x",
        kind="image",
        op="image",
        columns=(),
        image_size=size,
        image_method=method,
    )
    return decode_images(files, feature).numpy()


def upright(data):
    return np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(data))).convert("RGB")) / 255


def quarters():
    """Four flat blocks, which JPEG keeps, and which no turn or flip leaves alone."""
    return Image.fromarray(np.kron([[0, 80], [160, 240]], np.ones((8, 16))).astype(np.uint8))


@pytest.mark.parametrize("name", odd_pictures())
def test_every_kind_of_file_decodes_as_pillow_shows_it(name):
    data = odd_pictures()[name]
    expected = upright(data)
    np.testing.assert_allclose(decode([data], expected.shape[:2])[0], expected, atol=0.03)


@pytest.mark.parametrize("byte_order", "<>")
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_is_applied(orientation, byte_order):
    exif = Image.Exif()
    exif.endian, exif[0x010F], exif[0x0112] = byte_order, "Camera\xff", orientation
    data = encode(quarters(), "JPEG", exif=exif)
    expected = upright(data)
    np.testing.assert_allclose(decode([data], expected.shape[:2])[0], expected, atol=0.03)


@pytest.mark.parametrize("method", ["bilinear", "nearest", "bicubic", "area", "lanczos3"])
def test_each_method_gives_the_size_and_stays_in_range(method):
    images = decode([*odd_pictures().values(), b""], (21, 5), method)
    assert images.shape == (len(odd_pictures()) + 1, 21, 5, 3)
    assert images.min() >= 0 and 0.5 < images.max() <= 1
    assert not images[-1].any()


def test_no_images_give_an_empty_batch():
    assert decode([]).shape == (0, 8, 12, 3)


def test_augmentation_is_stateless_clipped_and_differs_by_image():
    from pipeline_runtime.input_pipeline.images import augment_images

    images = np.repeat(decode([encode(quarters(), "PNG")]), 16, axis=0)

    def vary(seed, flip=False, brightness=0.0, contrast=0.0):
        settings = SimpleNamespace(flip=flip, brightness=brightness, contrast=contrast)
        return augment_images(images, settings, [seed, 0]).numpy()

    strong = vary(1, True, 0.9, 0.9)
    assert (strong == vary(1, True, 0.9, 0.9)).all()
    assert (strong != vary(2, True, 0.9, 0.9)).any()
    assert (strong.min(), strong.max()) == (0, 1)
    assert (vary(1) == images).all()
    flips = [(each == images[0, :, ::-1]).all() for each in vary(1, flip=True)]
    assert 0 < sum(flips) < 16
