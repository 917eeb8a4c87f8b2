"""Encoded images as pixels. Training and the export share `decode_images`, so they can't differ."""

from typing import Any

import tensorflow as tf

from pipeline_runtime.artifacts.tfrecords.schema import FeatureInfo

# The EXIF orientation entry (tag 0x0112, one short), in either byte order. `\C` is any byte.
_ORIENTATION = (
    r"^\C*?Exif\x00\x00\C*?"
    r"(?:\x01\x12\x00\x03\x00\x00\x00\x01\x00([\x01-\x08])"
    r"|\x12\x01\x03\x00\x01\x00\x00\x00([\x01-\x08]))\C*$"
)
_HEADER_BYTES = 4096
# By orientation: whether to swap the axes, then reverse the rows, then reverse the columns.
_TURNS = {2: "001", 3: "011", 4: "010", 5: "100", 6: "101", 7: "111", 8: "110"}


def _turns(encoded: tf.Tensor) -> tf.Tensor:
    """[N, 3] bools that set each image upright: TensorFlow's decoders ignore EXIF."""
    head = tf.strings.substr(encoded, 0, _HEADER_BYTES)
    found = tf.strings.regex_replace(head, _ORIENTATION, r"\1\2")
    matches = tf.equal(found[:, None], [bytes([code]) for code in _TURNS])
    table = [[bit == "1" for bit in bits] for bits in _TURNS.values()]
    return tf.reduce_any(matches[:, :, None] & tf.constant(table), axis=1)


def decode_images(encoded: tf.Tensor, feature: FeatureInfo) -> tf.Tensor:
    """[N] encoded images as upright float32 RGB [N, height, width, 3], from 0 to 1.

    A missing image is black.
    """
    assert feature.image_size
    size, method = tf.constant(feature.image_size), feature.image_method or "bilinear"
    shape = [*feature.image_size, 3]

    def decode(data: tf.Tensor, turn: tf.Tensor) -> tf.Tensor:
        pixels = tf.io.decode_image(data, channels=3, expand_animations=False)
        pixels.set_shape([None, None, 3])
        # Turned after it is resized, when there are fewer pixels to move.
        pixels = tf.image.resize(
            pixels, tf.where(turn[0], size[::-1], size), method, antialias=True
        )
        pixels = tf.transpose(pixels, tf.where(turn[0], [1, 0, 2], [0, 1, 2]))
        pixels = tf.raw_ops.Reverse(tensor=pixels, dims=tf.concat([turn[1:], [False]], 0))
        return tf.cast(pixels, tf.float32)

    def decode_or_blank(row: tuple[tf.Tensor, tf.Tensor]) -> tf.Tensor:
        pixels = tf.cond(tf.equal(row[0], ""), lambda: tf.zeros(shape), lambda: decode(*row))
        return tf.ensure_shape(pixels, shape)

    encoded = tf.convert_to_tensor(encoded, tf.string)
    images = tf.map_fn(
        decode_or_blank, (encoded, _turns(encoded)), fn_output_signature=tf.TensorSpec(shape)
    )
    # Bicubic and Lanczos overshoot at edges.
    return tf.clip_by_value(tf.reshape(images, [-1, *shape]) / 255, 0, 1)


def augment_images(images: tf.Tensor, augment: Any, seed: tf.Tensor) -> tf.Tensor:
    """Vary each image of a decoded batch, as `training.augment` says. For training only.

    `seed` is two integers, and the same seed gives the same result.
    """
    draws = tf.random.stateless_uniform([3, tf.shape(images)[0], 1, 1, 1], seed, -1, 1)
    if augment.flip:
        images = tf.where(draws[0] < 0, tf.reverse(images, [2]), images)
    if augment.contrast:
        mean = tf.reduce_mean(images, [1, 2], keepdims=True)
        images = mean + (images - mean) * (1 + augment.contrast * draws[1])
    if augment.brightness:
        images += augment.brightness * draws[2]
    return tf.clip_by_value(images, 0, 1)
