"""The child process that trains, or that runs exported models. It needs no Beam or TFT."""

from pipeline_runtime import cuda
from pipeline_runtime.jobs.child import serve

if __name__ == "__main__":
    cuda.load_libraries()
    serve(unused=("googleapiclient", "matplotlib", "pandas", "scipy", "sklearn"))
