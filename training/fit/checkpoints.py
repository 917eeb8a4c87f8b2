"""All that a killed trainer needs to go on: one file, replaced in one step.

Two runs that train the same model may overwrite each other's. Each file is a whole state of that
model's training, so either is a sound place to resume.
"""

import json
import shutil
import tempfile
import zipfile
from dataclasses import dataclass
from typing import Any

import numpy as np

from pipeline_runtime.frozen import Frozen
from pipeline_runtime.runner.processes.context import Reporter
from pipeline_runtime.store import files
from pipeline_runtime.store.documents import FORMAT
from pipeline_runtime.store.store import Store


class Progress(Frozen):
    """The input's position is `steps`: batches depend on nothing else but the seed."""

    steps: int = 0
    loss: float = 0.0  # summed over the current epoch, as is `weight`
    weight: float = 0.0
    history: tuple[dict[str, Any], ...] = ()
    best_epoch: int = 0
    best_loss: float | None = None
    seconds: float = 0.0  # in training steps
    waited: float = 0.0  # of those, for input


@dataclass(frozen=True)
class State:
    progress: Progress
    variables: list[np.ndarray]  # the model's, then the optimizer's
    best: list[np.ndarray]  # the model's weights after the best epoch


class Checkpoints:
    def __init__(self, store: Store, fingerprint: str) -> None:
        self._folder = store.path("checkpoints", fingerprint)
        self._path = files.join(self._folder, "state.npz")

    def save(self, state: State, setting: list[Any]) -> None:
        """`setting` is what must be the same for the state to mean the same."""
        header = {
            "format": FORMAT,
            "setting": setting,
            "progress": state.progress.model_dump(),
            "variables": len(state.variables),
        }
        text = np.frombuffer(json.dumps(header).encode(), np.uint8)
        try:
            with files.open_write(self._path, sync=True) as file:
                np.savez(file, text, *state.variables, *state.best)
        except FileNotFoundError:  # another run has finished this model, and removed the folder
            return

    def load(self, setting: list[Any], reporter: Reporter) -> State | None:
        """None if there is none that fits. Skipping a damaged one costs only time."""
        try:
            with tempfile.TemporaryFile() as copy, files.open_read(self._path) as file:
                shutil.copyfileobj(file, copy, 8 << 20)  # in one pass, as it may be replaced
                copy.seek(0)
                with np.load(copy, allow_pickle=False) as stored:
                    text, *arrays = (stored[f"arr_{n}"] for n in range(len(stored.files)))
            header = json.loads(text.tobytes())
        except FileNotFoundError:
            return None
        except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
            reporter.warn(f"{self._path} can't be read ({error}), so training starts over.")
            return None
        if header["format"] != FORMAT or header["setting"] != setting:
            return None
        count = header["variables"]
        return State(Progress(**header["progress"]), arrays[:count], arrays[count:])

    def remove(self) -> None:
        try:
            files.remove(self._folder)
        except OSError:  # another run is writing there, and will remove it when it ends
            return
