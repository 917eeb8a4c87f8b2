"""The child process that trains, or that runs exported models. It needs no Beam or TFT."""

from pipeline_runtime.runner.processes.child import serve
from training import cuda

UNUSED = ("googleapiclient", "matplotlib", "pandas", "scipy", "sklearn")

if __name__ == "__main__":
    cuda.load_libraries()
    serve(UNUSED)
