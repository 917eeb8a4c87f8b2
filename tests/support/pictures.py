"""Image files of the kinds that trip decoders up."""

import io

import numpy as np
from PIL import Image


def encode(picture, kind, **options):
    file = io.BytesIO()
    picture.save(file, kind, **options)
    return file.getvalue()


def odd_pictures(shade=0):
    """Files by name. `shade` makes another set."""
    blocks = np.kron([[shade, 90], [170, 250]], np.ones((16, 32))).astype(np.uint8)
    grey = Image.fromarray(blocks)
    colour = Image.merge("RGB", [grey, grey.point(lambda v: v // 2), grey])
    turned = Image.Exif()
    turned[0x0112] = 6
    return {
        "grey.jpg": encode(grey, "JPEG"),
        "grey-alpha.png": encode(grey.convert("LA"), "PNG"),
        "rgba.png": encode(colour.convert("RGBA"), "PNG"),
        "one-bit.png": encode(grey.convert("1"), "PNG"),
        "palette.png": encode(colour.quantize(4), "PNG"),
        "turned.jpg": encode(grey, "JPEG", exif=turned),
        "cmyk.jpg": encode(grey.convert("CMYK"), "JPEG"),
        "really-a-gif.jpg": encode(colour, "GIF", save_all=True, append_images=[grey]),
        "colour.bmp": encode(colour, "BMP"),
        "colour.webp": encode(colour, "WEBP", lossless=True),
    }
