"""Loads a SavedModel from any local folder."""

import os
import re
import shutil
import tempfile
import weakref
from typing import Any

import tensorflow as tf

_NO_OPTIMIZER = "disable_meta_optimizer"


def _load(folder: str) -> Any:
    # Loading runs two tiny functions per vocabulary, and optimising those is most of its time.
    before = tf.config.optimizer.get_experimental_options().get(_NO_OPTIMIZER, False)
    tf.config.optimizer.set_experimental_options({_NO_OPTIMIZER: True})
    try:
        return tf.saved_model.load(folder)
    finally:
        tf.config.optimizer.set_experimental_options({_NO_OPTIMIZER: before})


def load_saved_model(folder: str) -> Any:
    if not re.search(r"[*?\[\\]", folder):
        return _load(folder)
    # TensorFlow takes the path of the variables for a pattern, so it is given a plain one.
    home = tempfile.mkdtemp(prefix="headrace-")
    os.symlink(os.path.abspath(folder), link := os.path.join(home, "model"))
    loaded = _load(link)
    weakref.finalize(loaded, shutil.rmtree, home, ignore_errors=True)  # its assets are read late
    return loaded
