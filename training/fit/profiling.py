"""`headrace profile`: measures each stage of the input, and the step with and without it."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from pipeline_runtime.artifacts.dataset import Dataset
from pipeline_runtime.input_pipeline.parsing import length, plain_graph
from pipeline_runtime.planning.catalog import find_dataset
from pipeline_runtime.runner.processes.commands import Profile
from pipeline_runtime.runner.processes.context import JobContext
from training.fit.bottleneck import Timings, judge
from training.fit.session import Session, open_session

# A shuffle pool empties much faster than it fills, so timing only one would overstate its speed.
_POOLS_TO_TIME = 4


@dataclass(frozen=True, eq=False)
class _Resident:
    """One batch that is already on its devices, in the place of an iterator."""

    batch: Any

    def __next__(self) -> Any:
        return self.batch


@dataclass(frozen=True)
class Rate:
    per_second: float
    per_cpu_second: float


def _rate(advance: Callable[[int], float], seconds: float, at_least: float = 0) -> Rate:
    """Timed after a first call, which builds graphs. `advance` says how many units it did."""
    advance(1)
    began, cpu, done, count = time.perf_counter(), time.process_time(), 0.0, 1
    while (now := time.perf_counter()) - began < seconds or done < max(at_least, 1):
        done += advance(count)
        count *= 2 if time.perf_counter() - now < seconds / 10 else 1
    return Rate(done / (now - began), done / (time.process_time() - cpu))


def rows_rate(endless: tf.data.Dataset, seconds: float, at_least: float = 0) -> Rate:
    """An element is a dict of tensors with one line per row, or else a number of rows."""
    elements = iter(endless)

    @tf.function(autograph=False)
    def advance(count: tf.Tensor) -> tf.Tensor:
        def body(done: tf.Tensor, rows: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            element = next(elements)
            return done + 1, rows + (length(element) if isinstance(element, dict) else element)

        return tf.while_loop(lambda done, _: done < count, body, (0, tf.constant(0, tf.int64)))[1]

    return _rate(lambda count: int(advance(tf.constant(count))), seconds, at_least)


@plain_graph
def _stages(session: Session, seconds: float) -> dict[str, float]:
    feed = session.feed
    reader, zero = feed.reader("train"), tf.constant(0, tf.int64)
    stored = feed.open_share("train")  # past any cache of parsed rows

    def side_by_side(read: Callable[[tf.Tensor], tf.data.Dataset]) -> tf.data.Dataset:
        parts = tf.data.Dataset.range(len(reader.parts))
        return parts.interleave(read, reader.width, num_parallel_calls=tf.data.AUTOTUNE).repeat()

    def records(index: tf.Tensor) -> tf.data.Dataset:
        return stored.paths(index, -1).flat_map(reader.parser.records).map(reader.parser.count)

    epochs = tf.data.Dataset.counter().map(lambda epoch: (epoch, zero))
    batches = session.fitting.batches()
    enough = _POOLS_TO_TIME * min(feed.pool_rows, reader.rows)
    rates = {
        "read": rows_rate(side_by_side(records), seconds),
        "parse": rows_rate(side_by_side(stored.chunks), seconds),
        "shuffle": rows_rate(feed.dealt(epochs, reader.rows), seconds, enough),
        "batch": rows_rate(batches, seconds, enough),
    }
    return {stage: rate.per_second for stage, rate in rates.items()}


def _steps(session: Session, seconds: float, trace: str | None) -> dict[str, float]:
    stepper, cluster, batches = session.fitting.stepper, session.cluster, session.fitting.batches()
    calls: list[tuple[int, float]] = []  # steps, and seconds of waiting

    def step_seconds(source: Any) -> float:
        def advance(count: int) -> int:
            calls.append((count, stepper(source, count)[2]))
            return count

        return 1 / _rate(advance, seconds).per_second

    real = iter(cluster.distribute(batches))
    found = {"real": step_seconds(real)}
    steps, waited = map(sum, zip(*calls[1:], strict=True))
    found["input_wait"] = float(waited / steps / found["real"])
    if trace:
        with tf.profiler.experimental.Profile(trace):
            for step in range(10):
                with tf.profiler.experimental.Trace("train", step_num=step, _r=1):
                    stepper(real, 1)
    del real  # or it would go on filling its buffers
    one = next(iter(batches))
    again = batches.take(0).concatenate(tf.data.Dataset.from_tensors(one).repeat())
    found["copied"] = found["repeated"] = step_seconds(iter(cluster.distribute(again)))
    if cluster.distribute(again) is not again:
        found["repeated"] = step_seconds(_Resident(next(iter(cluster.distribute(again)))))
    return found


def profile(context: JobContext, job: Profile) -> dict[str, Any]:
    """Nothing is stored."""
    seconds, trace = job.seconds, job.trace
    spec, store = context.spec, context.store
    dataset = Dataset.open(store, find_dataset(spec, store, job.date))
    with open_session(context, dataset) as session:
        context.reporter.progress(0, 2, "timing the input")
        stages = _stages(session, seconds)
        context.reporter.progress(1, 2, "timing the training step")
        steps = _steps(session, 2 * seconds, trace)
        cached = session.feed.in_memory("train") or spec.training.cache == "disk"
    on_gpu = "GPU" in session.cluster.device
    timings = Timings(stages, cached=cached, on_gpu=on_gpu, **steps)
    verdict, advice = judge(timings, spec, dataset)
    return {
        "rows_per_second": {stage: round(rate) for stage, rate in stages.items()},
        "cached": cached,
        "batch_size": session.fitting.batching.batch_size,
        "device": "gpu" if on_gpu else "cpu",
        "step_ms": {name: round(steps[name] * 1000, 3) for name in ("real", "copied", "repeated")},
        "input_wait": round(timings.input_wait, 4),
        "verdict": verdict,
        "advice": advice,
        "trace": trace,
    }
