"""Builds the four images with buildah, which needs no Docker engine, and runs commands in them.

    .venv/bin/python -m benchmarks.deployment.images [--base IMAGE] [--only serve]

Run it as root, before `stack` and `chart`. The images are kept, in 15 GB. `--base` stands in for
the Dockerfile's own, where no registry can be reached.
"""

import argparse
import contextlib
import json
import resource
from collections.abc import Iterator, Mapping, Sequence

from benchmarks.deployment.environments import ROOT, expect, run

TARGETS = ("serve", "beam", "airflow", "gpu")
_LIMITS = {"nofile": resource.RLIMIT_NOFILE, "nproc": resource.RLIMIT_NPROC}
_ISOLATION = ("--isolation=chroot", "--network=host")
# buildah would raise these, which a sandbox may forbid.
_SAME_LIMITS = [
    f"--ulimit={n}={':'.join(map(str, resource.getrlimit(r)))}" for n, r in _LIMITS.items()
]
_LIST = (
    "import importlib.metadata as m; print(*(f'{d.name}=={d.version}' for d in m.distributions()))"
)
_IMPORTS = {"serve": "adlfs, gcsfs, s3fs"} | dict.fromkeys(
    ("beam", "airflow", "gpu"), "adlfs, gcsfs, s3fs, deltalake, pyiceberg"
)


class Container:
    def __init__(self, name: str) -> None:
        self._name = name
        self.config = json.loads(run("buildah", "inspect", name))["OCIv1"]["config"]

    def command(
        self, words: Sequence[str], variables: Mapping[str, str], mounts: Sequence[str] = ()
    ) -> list[str]:
        """Runs `words` as the image's user. The entry point is not added."""
        flags = [*(f"--env={k}={v}" for k, v in variables.items()), *(f"-v={m}" for m in mounts)]
        return ["buildah", "run", *_ISOLATION, *flags, self._name, "--", *words]


@contextlib.contextmanager
def container(target: str) -> Iterator[Container]:
    name = run("buildah", "from", "--pull=never", *_SAME_LIMITS, f"headrace-{target}").strip()
    try:
        yield Container(name)
    finally:
        run("buildah", "rm", name)


def build(target: str, base: str | None) -> None:
    flags = [*_ISOLATION, *_SAME_LIMITS, "--ignorefile=docker/Dockerfile.dockerignore"]
    flags += ["--pull=never", f"--from={base}"] if base else []
    run(
        "buildah",
        "build",
        *flags,
        "-f=docker/Dockerfile",
        f"--target={target}",
        f"-t=headrace-{target}",
        ".",
    )
    locks = ("requirements.lock", "requirements-gpu.lock", "docker/extra.lock")
    pins = {word for lock in locks for word in (ROOT / lock).read_text().split()}
    with container(target) as made:
        listed = run(*made.command(["python", "-c", f"import {_IMPORTS[target]}; {_LIST}"], {}))
        found = listed.lower().replace("_", "-").replace("tensorflow-cpu", "tensorflow").split()
        loose = [each for each in found if not _is_pinned(each, pins)]
        expect(not loose, f"the {target} image installs from the locks {' '.join(loose)}".strip())
    print(run("buildah", "images", "--format={{.Name}}: {{.Size}}", f"headrace-{target}"), end="")


def _is_pinned(package: str, pins: set[str]) -> bool:
    name, _, version = package.partition("==")
    return name == "headrace" or f"{name.replace('.', '-')}=={version}" in pins


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--base", help="a local image with Debian, Python 3.11 and its venv")
    parser.add_argument("--only", nargs="+", choices=TARGETS, default=TARGETS)
    given = parser.parse_args()
    for target in given.only:
        build(target, given.base)


if __name__ == "__main__":
    main()
