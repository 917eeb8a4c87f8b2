"""The child process that trains: TensorFlow and Keras 3, with no Beam or TFT."""

from pipeline_runtime.jobs.child import serve

JOBS = {
    "train": "training.job:train",
    "assist": "training.job:assist",
    "batch": "pipeline_runtime.input_pipeline.preview:show_batch",
    "profile": "training.fit.profiling:profile",
}

if __name__ == "__main__":
    serve(JOBS)
