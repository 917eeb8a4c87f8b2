"""The child that runs exported models: TensorFlow alone, on the CPU."""

from pipeline_runtime.core.child import serve

JOBS = {
    "judge": "training.judging.judge:judge",
    "explain": "training.judging.explain:explain",
    "verify": "training.serving.verification:verify",
    "predict": "training.serving.prediction:predict",
}

if __name__ == "__main__":
    serve(JOBS)
