"""The child that runs exported models: TensorFlow alone, on the CPU."""

from pipeline_runtime.jobs.child import serve

JOBS = {
    "judge": "training.evaluation.judge:judge",
    "explain": "training.evaluation.explain:explain",
    "verify": "training.serving.verification:verify",
    "predict": "training.serving.prediction:predict",
}

if __name__ == "__main__":
    serve(JOBS)
