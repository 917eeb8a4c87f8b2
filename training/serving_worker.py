"""The child that runs exported models: TensorFlow alone, on the CPU."""

from pipeline_runtime.core.child import serve

JOBS = {
    "verify": "training.serving.verification:verify",
    "predict": "training.serving.prediction:predict",
}

if __name__ == "__main__":
    serve(JOBS)
