"""Images stay encoded in the records. Training and the export decode them with one function."""

import tensorflow as tf

from beam_jobs.ops.fitting import Fit, Fitted
from pipeline_runtime.spec.features import Image


def image(op: Image, fit: Fit) -> Fitted:
    info = {"kind": "image", "image_size": op.size, "image_method": op.method}
    return Fitted(lambda raw: [tf.identity(raw)], info)
