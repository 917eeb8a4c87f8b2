"""Every kind of artifact, each after those that it is made from."""

from typing import Any

from pipeline_runtime.artifacts.analyzer_cache import ANALYZER_CACHE
from pipeline_runtime.artifacts.check import CHECK
from pipeline_runtime.artifacts.dataset import DATASET
from pipeline_runtime.artifacts.enriched import ENRICHED
from pipeline_runtime.artifacts.export import EXPORT
from pipeline_runtime.artifacts.history_state import HISTORY_STATE
from pipeline_runtime.artifacts.judgement import JUDGEMENT
from pipeline_runtime.artifacts.lookups import LOOKUPS
from pipeline_runtime.artifacts.model import MODEL
from pipeline_runtime.artifacts.records import RECORDS
from pipeline_runtime.artifacts.rows import ROWS
from pipeline_runtime.artifacts.summary import SUMMARY
from pipeline_runtime.artifacts.table_profile import TABLE_PROFILE
from pipeline_runtime.artifacts.timeline import TIMELINE
from pipeline_runtime.artifacts.transform import TRANSFORM
from pipeline_runtime.artifacts.verification import VERIFICATION
from pipeline_runtime.store.fingerprint import Kind

_KINDS: tuple[Kind[Any, Any], ...] = (
    ROWS,
    TABLE_PROFILE,
    HISTORY_STATE,
    ENRICHED,
    LOOKUPS,
    TIMELINE,
    SUMMARY,
    ANALYZER_CACHE,
    CHECK,
    TRANSFORM,
    RECORDS,
    DATASET,
    MODEL,
    VERIFICATION,
    EXPORT,
    JUDGEMENT,
)
KINDS = {kind.name: kind for kind in _KINDS}
