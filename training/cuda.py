"""NVIDIA's side of training: the machine's GPUs, the CUDA wheels, and why TensorFlow sees none.

This needs only the standard library, so that it can run before TensorFlow loads, or without it.
"""

import collections
import ctypes
import glob
import importlib.util
import os
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass

# What the versions in requirements-gpu.lock support.
OLDEST_CAPABILITY = (7, 5)
OLDEST_DRIVER = 525
# From the H100 on, TensorFlow brings no machine code, and the driver must compile CUDA 12.5's.
COMPILED_BY_DRIVER = (9, 0)
OLDEST_COMPILING_DRIVER = 555

_INSTALL = "Install Headrace's `gpu` extra (in a checkout, `make setup GPU=1`)"
# tsl::internal::DsoLoader::TryDlopenCUDALibraries(), which decides whether GPUs are registered.
_TENSORFLOWS_CHECK = "_ZN3tsl8internal9DsoLoader22TryDlopenCUDALibrariesEv"
_STATUS_OK = 1
_NVIDIA_PCI_VENDOR = "0x10de"
_DISPLAY_PCI_CLASS = "0x03"


@dataclass(frozen=True)
class Gpu:
    name: str
    driver: str
    capability: tuple[int, ...]  # empty if the driver does not say

    def __str__(self) -> str:
        capability = ".".join(map(str, self.capability)) or "unknown"
        return f"{self.name} (driver {self.driver}, compute capability {capability})"


def describe(names: Sequence[str]) -> str:
    """Devices as a run shows them: `CPU`, or `2 x NVIDIA H100`."""
    counts = collections.Counter(names).items()
    return ", ".join(name if count == 1 else f"{count} x {name}" for name, count in counts)


def is_hidden() -> bool:
    """Whether CUDA_VISIBLE_DEVICES asks for no GPU."""
    return os.environ.get("CUDA_VISIBLE_DEVICES", "0").strip() in ("", "-1")


def _in_package(package: str, pattern: str) -> list[str]:
    found = importlib.util.find_spec(package)
    folders = (found.submodule_search_locations if found else None) or ()
    return [path for each in folders for path in glob.glob(f"{glob.escape(each)}/{pattern}")]


def load_libraries() -> None:
    """Call this before TensorFlow first looks for devices. It takes no GPU memory.

    TensorFlow 2.21 searches every CUDA wheel's folder but cuSOLVER's, and then registers no GPU.
    """
    for path in () if is_hidden() else _in_package("nvidia", "cusolver/lib/libcusolver.so.*"):
        try:
            ctypes.CDLL(path)
        except OSError:  # `why_unused` reports it
            return


def libraries_load() -> bool:
    """TensorFlow's own verdict on the CUDA libraries. It needs no GPU. Import TensorFlow first."""
    for path in _in_package("tensorflow", "libtensorflow_framework.so.2"):
        if check := getattr(ctypes.CDLL(path), _TENSORFLOWS_CHECK, None):
            status = ctypes.c_uint64()
            check(ctypes.byref(status))
            return status.value == _STATUS_OK
    return False  # a build without CUDA


def _query(fields: str) -> list[list[str]]:
    command = ["nvidia-smi", f"--query-gpu={fields}", "--format=csv,noheader"]
    try:
        listed = subprocess.run(command, capture_output=True, text=True, timeout=30, check=True)
    except (OSError, subprocess.SubprocessError):
        return []
    rows = [line.rsplit(", ", fields.count(",")) for line in listed.stdout.splitlines()]
    return [row for row in rows if len(row) == fields.count(",") + 1]


def find_gpus() -> list[Gpu]:
    """The GPUs that NVIDIA's driver reports, whatever TensorFlow makes of them."""
    # Old drivers refuse the last field.
    rows = _query("name,driver_version,compute_cap") or _query("name,driver_version")
    return [
        Gpu(name, driver, tuple(int(n) for n in "".join(rest).split(".") if n.isdigit()))
        for name, driver, *rest in rows
    ]


def _has_card(devices: str = "/sys/bus/pci/devices") -> bool:
    def read(folder: str, name: str) -> str:
        try:
            with open(os.path.join(folder, name)) as file:
                return file.read()
        except OSError:
            return ""

    return any(
        read(each, "vendor").startswith(_NVIDIA_PCI_VENDOR)
        and read(each, "class").startswith(_DISPLAY_PCI_CLASS)
        for each in glob.glob(f"{devices}/*")
    )


def unsupported(gpus: Sequence[Gpu]) -> str | None:
    """Why the pinned libraries don't support one of these GPUs, with the fix."""
    for gpu in gpus:
        major = gpu.driver.partition(".")[0]
        least = OLDEST_COMPILING_DRIVER if gpu.capability >= COMPILED_BY_DRIVER else OLDEST_DRIVER
        if major.isdigit() and int(major) < least:
            return f"The driver of {gpu} is too old for CUDA 12. Install {least} or later."
        if gpu.capability and gpu.capability < OLDEST_CAPABILITY:
            oldest = ".".join(map(str, OLDEST_CAPABILITY))
            return f"{gpu} is too old for cuDNN. Use a GPU of compute capability {oldest} or later."
    return None


def why_unused() -> str | None:
    """Given that TensorFlow sees no GPU: the cause and its fix. None if the machine has none."""
    gpus = find_gpus()
    if not gpus:
        if not _has_card():
            return None
        return (
            "This machine has an NVIDIA card, but `nvidia-smi` lists none. Install NVIDIA's "
            "driver, or give this container the GPU (`--gpus all`)."
        )
    if is_hidden():
        return f"CUDA_VISIBLE_DEVICES hides {gpus[0]}. Unset it."
    if fault := unsupported(gpus):
        return fault
    if not libraries_load():
        return f"TensorFlow can't load the CUDA libraries that {gpus[0]} needs. {_INSTALL}."
    return (
        f"The CUDA libraries load, but the driver gave TensorFlow no access to {gpus[0]}. Check "
        "CUDA_VISIBLE_DEVICES, and in a container that NVIDIA_DRIVER_CAPABILITIES has `compute`."
    )
