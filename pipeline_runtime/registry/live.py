"""Which model is live, and which one a run starts from."""

from pipeline_runtime.artifacts.model import MODEL
from pipeline_runtime.artifacts.run_record import RunOptions
from pipeline_runtime.registry import exports, releases, serving_folder
from pipeline_runtime.spec import Spec
from pipeline_runtime.store.store import Store


def live_model_path(store: Store) -> str | None:
    serving_folder.recover_history(store)
    last = releases.latest(store)
    model = releases.served_by(store, last) if last else None
    return model.path("saved_model") if model else None


def warm_start_model(spec: Spec, store: Store, options: RunOptions) -> str | None:
    """The last model of an earlier date that has been live, was not rolled back, and is whole."""
    last = releases.latest(store) if spec.training.warm_start and not options.backfill else None
    for release in (last.live, *last.earlier) if last else ():
        model = store.find(MODEL, release.model) if release.date < options.date else None
        if model and not exports.lost_files(store, model):
            return release.model
    return None
