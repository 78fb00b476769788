"""Rate ratios, checked against statsmodels, a simulated effect and exhaustive search."""

from itertools import combinations

import numpy as np
import pytest
from reference_implementations import fit_clustered_poisson
from scipy import stats

from valdb.statistics.rate_ratios import (
    RateSample,
    compute_adjusted_ratio,
    compute_ratio_without_influential,
)

TRUE_RATIO = 0.5


def simulate_samples(seed, cluster_count=150, is_count_data=True):
    """Return two samples with per-cluster rates; the later one also has better resolution."""
    rng = np.random.default_rng(seed)
    cluster_index = np.repeat(np.arange(cluster_count), rng.geometric(0.25, cluster_count))
    is_after = rng.random(len(cluster_index)) < rng.beta(0.5, 0.5, cluster_count)[cluster_index]
    resolution = np.round(4 - 2 * rng.beta(1 + 2 * is_after, 3 - 2 * is_after), 2)
    exposure = (
        rng.integers(100, 2000, cluster_count)[cluster_index]
        if is_count_data
        else np.ones(len(cluster_index))
    )
    rate = (
        rng.gamma(2, 0.5, cluster_count)[cluster_index]
        * np.exp(0.8 * resolution - 7)
        * TRUE_RATIO**is_after
    )
    amount = rng.poisson(exposure * rate) if is_count_data else rng.exponential(1000 * rate)
    return [
        RateSample(1.0 * amount[mask], 1.0 * exposure[mask], resolution[mask], cluster_index[mask])
        for mask in (~is_after, is_after)
    ]


def build_sample(amounts, resolutions, repeat_count=3, cluster_count=3):
    amount = np.tile(np.array(amounts, float), repeat_count)
    cluster_index = np.arange(len(amount)) % cluster_count
    return RateSample(
        amount, np.ones(len(amount)), np.tile(resolutions, repeat_count), cluster_index
    )


@pytest.mark.parametrize("is_count_data", [True, False])
@pytest.mark.parametrize("cluster_count", [8, 150, 3000])
def test_adjusted_ratio_and_standard_error_match_statsmodels(cluster_count, is_count_data):
    samples = simulate_samples(cluster_count, cluster_count, is_count_data)
    is_after = np.repeat([0, 1], [len(sample.exposure) for sample in samples])
    fit = fit_clustered_poisson(*map(np.concatenate, zip(*samples, strict=True)), is_after)
    ratio, error, _ = compute_adjusted_ratio(*samples)
    assert (np.log(ratio), error) == pytest.approx((fit.params[1], fit.bse[1]), 1e-5)


def test_adjusted_interval_covers_true_ratio_despite_confounding():
    is_covered, pooled_ratios, adjusted_ratios = [], [], []
    for seed in range(400):
        before, after = simulate_samples(seed)
        ratio, error, _ = compute_adjusted_ratio(before, after)
        margin = stats.t.ppf(0.975, min(before.cluster_count, after.cluster_count) - 1) * error
        is_covered.append(abs(np.log(ratio / TRUE_RATIO)) < margin)
        pooled_ratios.append(after.rate / before.rate)
        adjusted_ratios.append(ratio)
    assert 0.9 < np.mean(is_covered) < 0.98
    assert np.median(adjusted_ratios) == pytest.approx(TRUE_RATIO, rel=0.04)
    assert np.median(pooled_ratios) < 0.3


def test_duplicate_entries_do_not_narrow_interval():
    samples = simulate_samples(0)
    repeated = [RateSample(*(np.tile(column, 10) for column in sample)) for sample in samples]
    assert compute_adjusted_ratio(*repeated)[:2] == pytest.approx(
        compute_adjusted_ratio(*samples)[:2], rel=0.01
    )


@pytest.mark.parametrize(
    ("before", "after", "ratio", "reason"),
    [
        (build_sample([2, 6], [3, 3]), build_sample([1, 3], [3, 3]), 0.5, None),
        (
            build_sample([2, 6], [2, 3], cluster_count=2),
            build_sample([1, 3], [2, 3]),
            None,
            "too few proteins",
        ),
        (build_sample([], []), build_sample([1, 3], [2, 3]), None, "too few entries"),
        (build_sample([2, 6], [2, 3], 2), build_sample([1, 3], [2, 3]), None, "too few entries"),
        (build_sample([2, 6], [2, 3]), build_sample([0, 0], [2, 3]), None, "a rate of 0 on a side"),
        (
            build_sample([2, 6], [3, 4]),
            build_sample([1, 3], [2, 2.5]),
            None,
            "the sides share no resolution",
        ),
        (
            build_sample([0, 6], [2, 4]),
            build_sample([0, 3], [2, 3]),
            None,
            "no slope with resolution fits",
        ),
    ],
)
def test_adjusted_ratio_reports_reason_if_not_estimable(before, after, ratio, reason):
    estimate = compute_adjusted_ratio(before, after)
    assert (estimate.ratio, estimate.reason) == (ratio and pytest.approx(ratio), reason)
    assert (estimate.log_standard_error is None) == bool(reason)


@pytest.mark.parametrize("seed", range(5))
def test_excluded_entries_maximize_ratio_change(seed):
    samples = simulate_samples(seed, 12)

    def compute_ratio_without(excluded):
        before, after = (
            RateSample(
                *(
                    np.delete(
                        column,
                        [
                            index
                            for excluded_sample, index in excluded
                            if excluded_sample == sample_index
                        ],
                    )
                    for column in sample
                )
            )
            for sample_index, sample in enumerate(samples)
        )
        return after.rate / before.rate

    all_entries = [
        (sample_index, index)
        for sample_index in (0, 1)
        for index in range(len(samples[sample_index].exposure))
    ]
    log_changes = [
        np.log(compute_ratio_without(pair) / compute_ratio_without([]))
        for pair in combinations(all_entries, 2)
    ]
    ratio, excluded = compute_ratio_without_influential(*samples, 2)
    assert ratio == pytest.approx(compute_ratio_without(excluded))
    assert abs(np.log(ratio / compute_ratio_without([]))) == pytest.approx(
        np.abs(log_changes).max()
    )


def test_entry_with_all_events_of_a_sample_is_influential():
    concentrated, uniform = (
        build_sample([0, 9, 0], [3, 3, 3], 1),
        build_sample([1, 1, 1], [3, 3, 3], 1),
    )
    assert compute_ratio_without_influential(concentrated, uniform, 2) == (None, [(0, 1)])
    assert compute_ratio_without_influential(uniform, concentrated, 2) == (0, [(1, 1)])
    assert compute_ratio_without_influential(uniform, uniform, 2) == (1, [])
