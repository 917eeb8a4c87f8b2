"""The analyze job: summaries to statistics, vocabularies and one TFT graph."""
