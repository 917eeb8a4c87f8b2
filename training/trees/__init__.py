"""`kind: trees`: boosted by LightGBM from the records, and served by TensorFlow alone."""

import importlib.util

from pipeline_runtime.errors import SpecError

if not importlib.util.find_spec("lightgbm"):
    raise SpecError(
        "`model.kind: trees` needs LightGBM to be trained or explained. Run "
        "pip install 'headrace[trees]', or use `kind: mlp`."
    )
