"""Rate ratios of two samples: adjusted for resolution, and without influential entries."""

from math import exp, inf, log, sqrt
from typing import NamedTuple

import numpy as np

from valdb.structure.arrays import FloatArray, IntArray

# Smaller samples give intervals of many orders of magnitude: Student's t is 12.7 for 2 clusters.
MIN_SAMPLE_ENTRIES = 5
MIN_SAMPLE_CLUSTERS = 3
TOO_FEW_ENTRIES = "too few entries"

_MAX_SLOPE = 200.0  # the slope's bound, in e-folds over the range of resolutions
_SLOPE_TOLERANCE = 1e-7


class RateSample(NamedTuple):
    """The entries of one era. The rate is the sum of `amount` over the sum of `exposure`."""

    amount: FloatArray
    exposure: FloatArray
    resolution: FloatArray
    cluster_index: IntArray
    """Each entry's sequence cluster, numbered from 0 across both samples."""

    @property
    def rate(self) -> float | None:
        return float(self.amount.sum() / self.exposure.sum()) if len(self.exposure) else None

    @property
    def cluster_count(self) -> int:
        return int(np.count_nonzero(np.bincount(self.cluster_index)))


class AdjustedRatio(NamedTuple):
    ratio: float | None = None
    log_standard_error: float | None = None
    """The standard error of log(`ratio`)."""
    reason: str | None = None
    """Why `ratio` and `log_standard_error` are None."""


class _PoissonFit(NamedTuple):
    """The Poisson regression of one sample at a fixed slope."""

    intercept: float
    residual: FloatArray
    mean_resolution: float
    """The mean resolution, weighted by the expected amounts."""
    centered_resolution: FloatArray
    """Each entry's resolution minus `mean_resolution`."""
    information: float


def compute_adjusted_ratio(before: RateSample, after: RateSample) -> AdjustedRatio:
    """Return the rate ratio `after` / `before` at equal resolution, by Poisson regression.

    log E[amount] = log(exposure) + sample intercept + slope × resolution. The standard error is the
    sandwich estimate over sequence clusters (Liang & Zeger 1986), so amounts need be neither counts
    nor Poisson-distributed.
    """
    if reason := _get_skip_reason(before, after):
        return AdjustedRatio(reason=reason)
    resolutions = np.concatenate([before.resolution, after.resolution])
    min_resolution, span = resolutions.min(), np.ptp(resolutions)
    samples = [
        sample._replace(resolution=(sample.resolution - min_resolution) / (span or 1))
        for sample in (before, after)
    ]
    fits = _fit_common_slope(samples) if span else [_fit_intercept(sample, 0) for sample in samples]
    if fits is None:
        return AdjustedRatio(reason="no slope with resolution fits")
    ratio = exp(fits[1].intercept - fits[0].intercept)
    slope_sensitivity = (
        (fits[1].mean_resolution - fits[0].mean_resolution) / sum(fit.information for fit in fits)
        if span
        else 0
    )
    influence = [
        fit.residual * (sign / sample.amount.sum() - slope_sensitivity * fit.centered_resolution)
        for sign, sample, fit in zip((-1, 1), samples, fits, strict=True)
    ]
    cluster_index = np.concatenate([before.cluster_index, after.cluster_index])
    cluster_influence = np.bincount(cluster_index, np.concatenate(influence))
    cluster_count, entry_count = np.count_nonzero(np.bincount(cluster_index)), len(cluster_index)
    small_sample_factor = (
        cluster_count / (cluster_count - 1) * (entry_count - 1) / (entry_count - (3 if span else 2))
    )
    return AdjustedRatio(ratio, sqrt(small_sample_factor * np.square(cluster_influence).sum()))


def _get_skip_reason(*samples: RateSample) -> str | None:
    if min(len(sample.exposure) for sample in samples) < MIN_SAMPLE_ENTRIES:
        return TOO_FEW_ENTRIES
    if min(sample.cluster_count for sample in samples) < MIN_SAMPLE_CLUSTERS:
        return "too few proteins"
    if not all(sample.amount.any() for sample in samples):
        return "a rate of 0 on a side"
    if max(sample.resolution.min() for sample in samples) > min(
        sample.resolution.max() for sample in samples
    ):
        return "the sides share no resolution"
    return None


def _fit_common_slope(samples: list[RateSample]) -> list[_PoissonFit] | None:
    """Fit one slope to `samples` by Newton's method with bisection; None if it diverges."""
    for extreme in (np.min, np.max):
        if all(
            (sample.resolution[sample.amount > 0] == extreme(sample.resolution)).all()
            for sample in samples
        ):
            return None  # the likelihood is monotonic in the slope
    slope, low, high = 0.0, -_MAX_SLOPE, _MAX_SLOPE
    while high - low > _SLOPE_TOLERANCE**2:
        fits = [_fit_intercept(sample, slope) for sample in samples]
        score = sum((fit.residual * fit.centered_resolution).sum() for fit in fits)
        step = score / sum(fit.information for fit in fits)
        if abs(step) < _SLOPE_TOLERANCE:
            return fits
        low, high = (slope, high) if step > 0 else (low, slope)
        slope = slope + step if low < slope + step < high else (low + high) / 2
        if abs(slope) > _MAX_SLOPE - 1:
            break
    return None


def _fit_intercept(sample: RateSample, slope: float) -> _PoissonFit:
    weight = sample.exposure * np.exp(slope * sample.resolution)
    total = sample.amount.sum()
    scale = total / weight.sum()
    expected = scale * weight
    mean_resolution = (expected * sample.resolution).sum() / total
    offset = sample.resolution - mean_resolution
    return _PoissonFit(
        log(scale), sample.amount - expected, mean_resolution, offset, (expected * offset**2).sum()
    )


def compute_ratio_without_influential(
    before: RateSample, after: RateSample, max_excluded: int
) -> tuple[float | None, list[tuple[int, int]]]:
    """Return the pooled ratio without its most influential entries, and those entries.

    Up to `max_excluded` entries are excluded, each given as (sample 0 or 1, index). The ratio is
    None if the remaining rate of `before` is 0.
    """
    if not (before.amount.any() and after.amount.any()):
        return None, []
    (lowest, lowering_entries), (highest, raising_entries) = (
        _exclude_influential_entries(before, after, max_excluded, direction)
        for direction in (-1, 1)
    )
    pooled = (after.rate or 0) / (before.rate or inf)
    # Use one direction only: entries with opposite effects would cancel.
    ratio, excluded = (
        (lowest, lowering_entries) if pooled**2 > lowest * highest else (highest, raising_entries)
    )
    return ratio if ratio < inf else None, excluded


def _exclude_influential_entries(
    before: RateSample, after: RateSample, max_excluded: int, direction: int
) -> tuple[float, list[tuple[int, int]]]:
    """Greedily exclude entries to raise (`direction` 1) or lower (-1) the ratio; return both."""
    samples = before, after
    is_included = [np.ones(len(sample.exposure), bool) for sample in samples]
    rates, excluded = [sample.rate or 0.0 for sample in samples], list[tuple[int, int]]()
    while len(excluded) < max_excluded and all(rates):
        candidates = []
        for era, sign in enumerate((-direction, direction)):
            (remaining,) = np.nonzero(is_included[era])
            if len(remaining) > 1:
                amount, exposure = samples[era].amount[remaining], samples[era].exposure[remaining]
                rates_without = (amount.sum() - amount) / (exposure.sum() - exposure)
                best = np.argmax(sign * rates_without)
                gain = sign * (
                    log(rates_without[best] / rates[era]) if rates_without[best] else -inf
                )
                candidates.append((gain, era, int(remaining[best]), float(rates_without[best])))
        if not candidates or max(candidates)[0] <= 0:
            break
        _, era, index, rate = max(candidates)
        is_included[era][index], rates[era] = False, rate
        excluded.append((era, index))
    return rates[1] / rates[0] if rates[0] else inf, excluded
