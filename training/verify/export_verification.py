"""Makes an `export`: a model with one night's lookups in it, verified before it is committed."""

import os
import tempfile

from pipeline_runtime.artifacts.export import EXPORT, ExportFacts
from pipeline_runtime.artifacts.lookups import LOOKUPS, LookupsRecipe
from pipeline_runtime.artifacts.model import MODEL
from pipeline_runtime.registry import exports
from pipeline_runtime.runner.processes.context import JobContext
from pipeline_runtime.runner.steps.verify import MakeExport
from training.export.card import Card
from training.export.exported import Exported
from training.export.lists import fill_lists
from training.export.lookups import fill_lookups
from training.export.reference import Reference
from training.verify.made_columns import check_made_columns
from training.verify.verification import check_behaviour, refusing_mismatch


def _with_lists(context: JobContext, export: Exported, lookups: LookupsRecipe) -> Exported:
    from training.verify.recommendations import Ranking  # it loads SciPy

    ranking = Ranking(context, lookups)
    fill_lists(export.folder, export.schema, ranking.rank(export))
    ranking.check(filled := Exported(export.folder))
    return filled


def make_export(context: JobContext, job: MakeExport) -> None:
    store, draft = context.store, context.store.draft(EXPORT, job.ref)
    model, lookups = store.get(MODEL, draft.recipe.model), store.get(LOOKUPS, draft.recipe.lookups)
    exports.restore(store, model, model.path(exports.EXPORT), context.reporter.warn)
    with tempfile.TemporaryDirectory(prefix="headrace-") as folder:
        model.download(exports.EXPORT, folder)
        card = Card.read(folder)
        fill_lookups(folder, card.record_schema, lookups)
        filled = {"lookups_date": lookups.recipe.day, "lookups": lookups.fingerprint}
        card.model_copy(update=filled).write(folder)
        with refusing_mismatch(os.path.dirname(lookups.folder)):
            export = Exported(folder)
            if card.record_schema.recommend:
                export = _with_lists(context, export, lookups.recipe)
            check_behaviour(model.fingerprint, export, Reference.read(model), alone=0)
            rows = check_made_columns(store, export, job.enriched, lookups.recipe)
        exports.write_checksums(folder)
        keys = {name: each.keys for name, each in lookups.facts.lookups.items()}
        facts = ExportFacts(date=lookups.recipe.day, keys=keys, rows=rows)
        draft.commit(draft.upload(folder, exports.EXPORT), facts)
