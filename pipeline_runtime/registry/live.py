"""Which model is live, and which one a run starts from."""

from pipeline_runtime.artifacts.model import MODEL
from pipeline_runtime.registry import history
from pipeline_runtime.runs.record import RunOptions
from pipeline_runtime.spec import Spec
from pipeline_runtime.store.store import Store


def live_model_path(store: Store) -> str | None:
    last = history.latest(store)
    model = store.find(MODEL, last.live.model) if last else None
    return model.path("saved_model") if model else None


def warm_start_model(spec: Spec, store: Store, options: RunOptions) -> str | None:
    """The last model of an earlier date that has been live, and was not rolled back."""
    last = history.latest(store) if spec.training.warm_start and not options.backfill else None
    for release in (last.live, *last.earlier) if last else ():
        if release.date < options.date and store.find(MODEL, release.model):
            return release.model
    return None
