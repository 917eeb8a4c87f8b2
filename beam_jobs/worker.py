"""The child process of the Beam steps."""

import importlib
import sys

from pipeline_runtime.jobs.child import serve

JOBS = {
    "ingest": "beam_jobs.ingest.read:ingest",
    "summarize": "beam_jobs.ingest.summarize:summarize",
    "vet": "beam_jobs.analyze.job:vet",
    "analyze": "beam_jobs.analyze.job:analyze",
    "materialize": "beam_jobs.materialize.job:materialize",
    "predict": "beam_jobs.predict:predict",
}
# Beam, TensorFlow and TFT import these if they are installed, for features that no job uses.
# That is a third of their start-up time.
_UNUSED = ("bson", "h5py", "keras", "pandas", "pymongo", "scipy", "tensorboard")


def _import_libraries(job: str) -> None:
    hidden = [name for name in _UNUSED if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        importlib.import_module(JOBS[job].split(":")[0])
    finally:
        for name in hidden:  # a user's function may want them
            del sys.modules[name]


if __name__ == "__main__":
    serve(JOBS, _import_libraries)
