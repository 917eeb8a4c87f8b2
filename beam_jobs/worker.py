"""The child process of the Beam steps."""

from pipeline_runtime.runner.processes.child import serve

# These are over a third of the start-up time of Beam, TensorFlow and TFT.
_UNUSED = (
    *("bson", "h5py", "keras", "pandas", "pymongo", "scipy", "tensorboard"),
    "apache_beam.io.gcp.bigquery",
    "apache_beam.io.gcp.gcsfilesystem",
)


def _fork() -> None:
    from beam_jobs.execution import forks

    forks.start()


if __name__ == "__main__":
    serve(_UNUSED, once_imported=_fork)
