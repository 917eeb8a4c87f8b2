"""The gate's rules: a plain function of a judgement and the spec."""

import math
from collections.abc import Iterator
from statistics import NormalDist

from pipeline_runtime.artifacts.judgement import Comparison, Judgement, Ordering
from pipeline_runtime.artifacts.model import Metrics
from pipeline_runtime.registry.entries import Rule
from pipeline_runtime.spec.gate import Gate
from pipeline_runtime.spec.label import Label, Target
from pipeline_runtime.spec.tasks import METRICS

TITLES = {name: metric.title for name, metric in METRICS.items()}
LIVE_RULE = "No worse than the live model"
_CONSTANT_RULE = "Beats a constant"
_SLICES_NAMED = 3
_ROUNDING = 1e-6  # the threshold and the metric come from sums taken in different orders


def figure(value: float | None) -> str:
    if value is None:
        return "n/a"
    if 0 < abs(value) < 0.001:
        return f"{value:.3g}"
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.{4 if abs(value) < 10 else 2}f}"


def figures(metrics: Metrics, most: int | None = None) -> str:
    """The first metrics, as in "log loss 0.4123, AUC 0.8011"."""
    shown = list(metrics.items())[:most]
    return ", ".join(f"{TITLES.get(name, name)} {figure(value)}" for name, value in shown)


def rules(judgement: Judgement, gate: Gate, label: Label) -> list[Rule]:
    """The candidate goes live if it passes them all."""
    if not judgement.is_finite:
        words = "Some of its predictions are NaN or infinite."
        return [Rule(name="Finite predictions", passed=False, words=words)]
    if not gate.enabled:
        return []
    if not judgement.rows:
        words = "No rows are held out to judge it on. Set `split.test`, or `gate: off`."
        return [Rule(name=_CONSTANT_RULE, passed=False, words=words)]
    metric = label.metrics[0]
    if label.task == "recommend":
        floors = [*_meets_floors(judgement, gate), *_meets_slice_floors(judgement, gate)]
        return [*floors, *_recommends_well(judgement, gate)]
    season = judgement.season
    return [
        _matches_season(season, gate, metric)
        if season
        else _beats_constant(judgement, gate, metric),
        *_orders_groups(judgement, gate),
        *_meets_floors(judgement, gate),
        *_meets_slice_floors(judgement, gate),
        *_matches_live(judgement, gate, metric),
    ]


def _beats_constant(judgement: Judgement, gate: Gate, metric: str) -> Rule:
    # Where the features say nothing of the label, a likelihood ratio reaches 1 / p with a
    # probability of at most p, however few the rows are (Markov's inequality).
    passed = judgement.evidence >= -math.log(1 - gate.confidence)
    own, constant = judgement.metrics[metric], judgement.constant[metric]
    rows = f"{judgement.rows:,} {judgement.split} rows"
    words = f"Its {TITLES[metric]} on {rows} is {figure(own)}, against {figure(constant)} for the "
    if passed:
        words += "best constant."
    elif not constant:
        words = f"All {rows} have the same label, so they can't show that it has learned anything."
    elif judgement.evidence > 0:
        words += "best constant: a margin that chance could give."
    else:
        words += "best constant: it does no better than a guess."
    return Rule(name=_CONSTANT_RULE, passed=passed, words=words)


def _matches_season(both: Comparison, gate: Gate, metric: str) -> Rule:
    """No clear win is asked for, since the few test days of a few series can't show one."""
    passed = both.candidate_loss - _margin(both, gate) <= both.live_loss
    words = (
        f"Its {TITLES[metric]} on {both.rows:,} rows is {figure(both.candidate[metric])}, against "
        f"{figure(both.live[metric])} for last season's value"
    )
    if both.candidate_loss > both.live_loss:
        words += f": {'within' if passed else 'beyond'} what chance could give"
    return Rule(name="No worse than last season", passed=passed, words=f"{words}.")


def _margin(pair: Comparison | Ordering, gate: Gate) -> float:
    return NormalDist().inv_cdf(gate.confidence) * pair.error


def _orders_groups(judgement: Judgement, gate: Gate) -> Iterator[Rule]:
    """A model may tell good requests from bad ones, and know nothing of the order within each."""
    if found := judgement.ordering:
        passed = found.groups > 1 and found.own - _margin(found, gate) > found.other + _ROUNDING
        words = (
            f"Its NDCG in {found.groups:,} groups is {figure(found.own)}, against "
            f"{figure(found.other)} for a random order."
        )
        if not found.groups:
            words = (
                f"No group of {judgement.split} rows has labels that differ. Check `label.group`."
            )
        yield Rule(name="Beats a random order", passed=passed, words=words)
    if judgement.comparison and (both := judgement.comparison.ordering) and both.groups:
        # The tolerance is a share of the live model's loss, which here is what it lacks to 1.
        allowed = both.other - (1 - both.other) * gate.tolerance
        yield Rule(
            name="Orders no worse than the live model",
            passed=both.own + _margin(both, gate) >= allowed,
            words=f"Its NDCG is {figure(both.own)}, against {figure(both.other)} for the live "
            f"model, in the same {both.groups:,} groups.",
        )


def _recommends_well(judgement: Judgement, gate: Gate) -> Iterator[Rule]:
    """By NDCG, paired by entity."""
    found, both = judgement.ordering or Ordering(), judgement.comparison
    yield Rule(
        name="Beats recent popularity",
        passed=found.groups > 1 and found.own - _margin(found, gate) > found.other + _ROUNDING,
        words=f"Its NDCG in {found.groups:,} lists is {figure(found.own)}, against "
        f"{figure(found.other)} for the recently popular items.",
    )
    if judgement.obstacle:
        yield Rule(name=LIVE_RULE, passed=False, words=judgement.obstacle)
    if both and (paired := both.ordering):
        yield Rule(
            name=LIVE_RULE,
            passed=paired.own + _margin(paired, gate) >= paired.other * (1 - gate.tolerance),
            words=f"Its NDCG is {figure(paired.own)}, against {figure(paired.other)} for the live "
            f"model, in the same {paired.groups:,} lists.",
        )


def misses(metric: str, value: float | None, floor: float) -> bool:
    if value is None:
        return False
    return value < floor if METRICS[metric].higher_is_better else value > floor


def _bound(metric: str, floor: float) -> str:
    return f"at {'least' if METRICS[metric].higher_is_better else 'most'} {floor:g}"


def _meets_floors(judgement: Judgement, gate: Gate) -> Iterator[Rule]:
    for metric, floor in gate.floors.items():
        value = judgement.metrics.get(metric)
        yield Rule(
            name=f"Floor on {TITLES[metric]}",
            passed=value is not None and not misses(metric, value, floor),
            words=f"Its {TITLES[metric]} is {figure(value)}, and `gate.floors` asks for "
            f"{_bound(metric, floor)}.",
        )


def meets_target(label: Label, validation: Metrics) -> Iterator[Rule]:
    """A model that misses `label.threshold` would not decide as its spec says."""
    wanted = label.threshold
    targets = wanted.model_dump(exclude_none=True) if isinstance(wanted, Target) else {}
    for metric, target in targets.items():
        value = validation.get(metric)
        if value is None or value < target - _ROUNDING:
            words = f"Its {metric} on the validation rows is at best {figure(value)}, and "
            words += f"`label.threshold` asks for {target:g}."
            yield Rule(name="Threshold", passed=False, words=words)


def _meets_slice_floors(judgement: Judgement, gate: Gate) -> Iterator[Rule]:
    large = [each for each in judgement.slices if each.rows >= gate.min_slice_rows]
    for metric, floor in gate.slice_floors.items():
        short = [
            f"{figure(each.metrics[metric])} where {each.column} is {each.value}"
            for each in large
            if misses(metric, each.metrics.get(metric), floor)
        ]
        title, bound = TITLES[metric], _bound(metric, floor)
        words = f"Its {title} is {bound} in the {len(large)} slices that have "
        words += f"{gate.min_slice_rows:,} rows or more."
        if short:
            more = len(short) - _SLICES_NAMED
            named = "; ".join(short[:_SLICES_NAMED]) + (f"; and {more} more" if more > 0 else "")
            words = f"Its {title} is {named}, and `gate.slice_floors` asks for {bound}."
        yield Rule(name=f"Floor on {title} by slice", passed=not short, words=words)


def _matches_live(judgement: Judgement, gate: Gate, metric: str) -> Iterator[Rule]:
    both = judgement.comparison
    if judgement.obstacle:
        yield Rule(name=LIVE_RULE, passed=False, words=judgement.obstacle)
    if both is None:
        return
    allowed = both.live_loss * (1 + gate.tolerance) ** (2 if METRICS[metric].is_root else 1)
    passed = both.candidate_loss - _margin(both, gate) <= allowed
    words = (
        f"Its {TITLES[metric]} is {figure(both.candidate[metric])}, against "
        f"{figure(both.live[metric])} for the live model, on the same {both.rows:,} rows"
    )
    if both.candidate_loss > both.live_loss:
        tolerance = f"the tolerance of {gate.tolerance * 100:g}%"
        words += f": {'within' if passed else 'beyond'} {tolerance} and the standard error"
    yield Rule(name=LIVE_RULE, passed=passed, words=f"{words}.")
