"""Loads a SavedModel from any local folder."""

import os
import re
import shutil
import tempfile
import weakref
from typing import Any

import tensorflow as tf


def load_saved_model(folder: str) -> Any:
    if not re.search(r"[*?\[\\]", folder):
        return tf.saved_model.load(folder)
    # TensorFlow takes the path of the variables for a pattern, so it is given a plain one.
    home = tempfile.mkdtemp(prefix="headrace-")
    os.symlink(os.path.abspath(folder), link := os.path.join(home, "model"))
    loaded = tf.saved_model.load(link)
    weakref.finalize(loaded, shutil.rmtree, home, ignore_errors=True)  # its assets are read late
    return loaded
