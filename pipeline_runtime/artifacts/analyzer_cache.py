"""`analyzer_cache`: what TFT's analyzers found in one partition, for a user's own function."""

from pipeline_runtime.frozen import Frozen
from pipeline_runtime.store.fingerprint import Kind, Recipe


class AnalyzerCacheRecipe(Recipe):
    summary: str
    code: dict[str, str]
    function: str
    tft: str  # its version

    def subject(self) -> str:
        return self.summary


ANALYZER_CACHE = Kind("analyzer_cache", AnalyzerCacheRecipe, Frozen, algorithm=1)
