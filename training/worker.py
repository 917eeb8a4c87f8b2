"""The child process that trains: TensorFlow and Keras 3, with no Beam or TFT."""

from pipeline_runtime.core.child import serve

JOBS = {
    "train": "training.job:train",
    "assist": "training.job:assist",
    "batch": "pipeline_runtime.data.preview:show_batch",
    "profile": "training.fitting.profiling:profile",
}

if __name__ == "__main__":
    serve(JOBS)
