"""The child process of the Beam steps."""

from pipeline_runtime.core.child import serve

JOBS = {
    "ingest": "beam_jobs.ingest:ingest",
    "summarize": "beam_jobs.summarize:summarize",
    "vet": "beam_jobs.analyze:vet",
    "analyze": "beam_jobs.analyze:analyze",
    "materialize": "beam_jobs.materialize:materialize",
    "predict": "beam_jobs.predict:predict",
}

if __name__ == "__main__":
    serve(JOBS)
