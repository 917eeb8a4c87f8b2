"""Measures `headrace serve` on the demo's model. The clients share the server's machine.

    python -m benchmarks.serving speed FOLDER      # beside the bare signature and plain FastAPI
    python -m benchmarks.serving memory FOLDER     # over 100,000 requests
    python -m benchmarks.serving switches FOLDER   # 20 publishes and rollbacks under load

With --two-inputs, the model has only two of the demo's columns.
FOLDER is that of `headrace demo --dir`. The demo is run there first if it has not been.
"""

import argparse
import asyncio
import collections
import contextlib
import csv
import datetime as dt
import itertools
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import uvloop
import yaml

from benchmarks.measuring import HEADRACE
from pipeline_runtime.registry import entries, promotion, releases, serving_folder
from pipeline_runtime.registry.live import live_model_path
from pipeline_runtime.spec import load_spec

CLIENTS = 32
TYPES = {"dep_delay": float, "sched_dep_time": int, "sched_arr_time": int, "distance": float}
TYPES |= dict.fromkeys(("carrier", "origin", "dest", "tailnum", "time_hour"), str)
TWO = {"dep_delay": {"op": "zscore"}, "carrier": {"op": "vocabulary"}}
_HEAD = b"POST /v1/models/flights:predict HTTP/1.1\r\nHost: x\r\nContent-Type: application/json\r\n"
_LENGTH = re.compile(rb"content-length: (\d+)")

Rows = list[dict[str, Any]]


def flights(folder: Path) -> Rows:
    with open(folder / "flights" / "2013-07-01.csv") as file:
        whole = [
            r for r in csv.DictReader(file) if all(r[name] not in ("", "NA") for name in TYPES)
        ]
    return [{name: kind(row[name]) for name, kind in TYPES.items()} for row in whole]


@contextlib.contextmanager
def running(*command: object) -> Iterator[tuple[psutil.Process, int]]:
    """A server whose last argument is a port."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    process = subprocess.Popen([*map(str, command), str(port)], stderr=subprocess.DEVNULL)
    try:
        while True:
            if process.poll() is not None:
                sys.exit(f"{command} has ended. Run it by hand to see why.")
            with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                break
            time.sleep(0.2)
        yield psutil.Process(process.pid), port
    finally:
        process.terminate()
        process.wait()


async def load(
    port: int,
    rows: Rows,
    clients: int,
    goes_on: Callable[[int], bool],
    see: Callable[[int, bytes], None] = lambda row, body: None,
) -> list[float]:
    """Each request's seconds. A client sends one row, waits for its answer, and sends the next."""
    bodies = [json.dumps({"instances": [row]}).encode() for row in rows]
    requests = [b"%sContent-Length: %d\r\n\r\n%s" % (_HEAD, len(b), b) for b in bodies]
    seconds: list[float] = []
    numbers = itertools.count()

    async def client() -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        while goes_on(number := next(numbers)):
            began = time.perf_counter()
            writer.write(requests[number % len(rows)])
            head = await reader.readuntil(b"\r\n\r\n")
            body = await reader.readexactly(int(_LENGTH.findall(head)[0]))
            seconds.append(time.perf_counter() - began)
            if not head.startswith(b"HTTP/1.1 200"):
                sys.exit(f"A request was lost: {head[:40]!r} {body!r}")
            see(number % len(rows), body)
        writer.close()

    await asyncio.gather(*(client() for _ in range(clients)))
    return seconds


def _bare(export: str, rows: Rows, count: int) -> list[float]:
    """The signature's call alone: its tensors are made beforehand."""
    import tensorflow as tf

    model, seconds = tf.saved_model.load(export), []
    signature = model.signatures["serving_default"]
    specs = signature.structured_input_signature[1]
    for row in itertools.islice(itertools.cycle(rows), count):
        if when := row.get("time_hour"):
            row = {**row, "time_hour": int(dt.datetime.fromisoformat(when).timestamp() * 1e6)}
        tensors = {name: tf.constant([row[name]], spec.dtype) for name, spec in specs.items()}
        began = time.perf_counter()
        signature(**tensors)["probability"].numpy()
        seconds.append(time.perf_counter() - began)
    return seconds


def _shown(name: str, seconds: list[float], rate: str = "") -> None:
    median, tail = np.percentile(seconds[len(seconds) // 10 :], [50, 99]) * 1000
    print(f"{name:<16}{median:9.2f} ms{tail:9.2f} ms{rate:>26}", flush=True)


def speed(spec: Path, rows: Rows, size: float) -> None:
    export, count = str(live_model_path(load_spec(spec).open_store())), int(3000 * size)
    print(f"{'One row':<16}{'median':>12}{'99th':>12}{f'requests/s, {CLIENTS} clients':>26}")
    for name, command in {
        "headrace serve": (*HEADRACE, "serve", spec, "--port"),
        "plain FastAPI": (sys.executable, "-m", "benchmarks.rivals.plain_fastapi", export),
    }.items():
        with running(*command) as (_, port):
            alone = uvloop.run(load(port, rows, 1, lambda number: number < count))
            began = time.monotonic()
            end = began + 10 * size
            done = uvloop.run(load(port, rows, CLIENTS, lambda _, e=end: time.monotonic() < e))
            _shown(name, alone, f"{len(done) / (time.monotonic() - began):,.0f}")
    _shown("bare signature", _bare(export, rows, count))


def memory(spec: Path, rows: Rows, size: float) -> None:
    step = int(10_000 * size)
    with running(*HEADRACE, "serve", spec, "--port") as (process, port):
        for part in range(1, 11):
            uvloop.run(load(port, rows, CLIENTS, lambda number: number < step))
            print(
                f"{part * step:>8,} requests {process.memory_info().rss / 1e6:7.1f} MB", flush=True
            )


def switches(spec: Path, rows: Rows, size: float) -> None:
    """In a copy of the store. A promotion changes the live model as a run's publish does."""
    loaded, count, rows = load_spec(spec), round(20 * size), rows[:50]
    if len(entries.every(loaded.open_store())) < 2:
        subprocess.run([*HEADRACE, "run", spec, "--date=2013-07-01", "--no-publish"], check=True)
    scores: dict[tuple[str, int], list[float]] = collections.defaultdict(list)
    answering: list[str | None] = [None]

    def see(row: int, body: bytes) -> None:
        answer = json.loads(body)
        answering[0] = answer["model"]
        scores[answer["model"], row].append(answer["predictions"][0]["probability"])

    def switch() -> None:
        first = releases.changes(store)[-1].live.model
        other = next(each.model for each in entries.every(store) if each.model != first)
        for number in range(count):
            if number % 2:
                promotion.rollback(store, None, actor="benchmark", reason="")
            else:
                promotion.promote(store, other, actor="benchmark", reason="")
            while answering[0] != entries.short(first if number % 2 else other):
                time.sleep(0.05)
            sizes.append(process.memory_info().rss / 1e6)

    async def both() -> list[float]:
        switching = asyncio.ensure_future(asyncio.to_thread(switch))
        seconds = await load(port, rows, 8, lambda _: not switching.done(), see)
        await switching
        return seconds

    with tempfile.TemporaryDirectory() as copy:
        store, sizes = loaded.open_store(copy), []
        shutil.copytree(loaded.open_store().root, store.root)
        with running(*HEADRACE, "serve", serving_folder.folder(store), "--port") as (process, port):
            seconds = uvloop.run(both())
    spread = max(map(np.ptp, scores.values()))
    one, two = {model for model, _ in scores}
    apart = np.median([abs(scores[one, r][0] - scores[two, r][0]) for r in range(len(rows))])
    print(
        f"{count} switches, {len(seconds):,} requests, none lost; the slowest {max(seconds):.2f} s"
    )
    print(
        f"A row's scores differ by {spread:.1e} at most under one id, and {apart:.1e} between ids"
    )
    print("MB after each switch:", *(f"{each:.0f}" for each in sizes))


def with_two_inputs(spec: Path) -> Path:
    body, small = yaml.safe_load(spec.read_text()), spec.with_name("two-inputs.yaml")
    body |= {"store": "two-inputs", "features": TWO, "window": 7, "gate": "off"}
    small.write_text(yaml.safe_dump(body))
    subprocess.run([*HEADRACE, "run", small, "--date=2013-06-30"], check=True, capture_output=True)
    return small


def main() -> None:
    parts = {each.__name__: each for each in (speed, memory, switches)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--size", type=float, default=1, help="A share of the usual work.")
    parser.add_argument("--two-inputs", action="store_true")
    options = parser.parse_args()
    # For all three, as `headrace serve` sets them for itself.
    os.environ.update(
        CUDA_VISIBLE_DEVICES="-1", TF_ENABLE_ONEDNN_OPTS="0", TF_CPP_MIN_LOG_LEVEL="3"
    )
    if not (spec := options.folder / "flights.yaml").exists():
        subprocess.run([*HEADRACE, "demo", "--dir", options.folder], check=True)
    rows = flights(options.folder)
    if options.two_inputs:
        spec, rows = with_two_inputs(spec), [{name: row[name] for name in TWO} for row in rows]
    parts[options.part](spec, rows, options.size)


if __name__ == "__main__":
    main()
