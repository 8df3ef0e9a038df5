import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from canter.experiments.statistics import bootstrap, can_tell, improvement, iqm, profile

SCORES = st.lists(st.integers(-5, 5).map(float), min_size=1, max_size=12).map(np.array)


@given(st.lists(SCORES, min_size=1, max_size=3))
def test_the_iqm_is_scipys_trimmed_mean(scores):
    assert iqm(*scores) == pytest.approx(stats.trim_mean(np.concatenate(scores), 0.25))


@given(st.lists(st.tuples(SCORES, SCORES), min_size=1, max_size=3))
def test_improvement_is_the_mean_of_mann_whitney_shares(pairs):
    shares = [
        stats.mannwhitneyu(x, y, method="exact").statistic / len(x) / len(y) for x, y in pairs
    ]
    assert improvement(*(x for x, _ in pairs), *(y for _, y in pairs)) == pytest.approx(
        np.mean(shares)
    )


@pytest.mark.parametrize("statistic", [iqm, improvement])
def test_intervals_are_scipys_stratified_percentile_bootstrap(statistic):
    rng = np.random.default_rng(1)
    scores = [rng.normal(mean, 1, count) for mean, count in ((0, 8), (9, 5), (0.5, 10), (8, 6))]
    theirs = stats.bootstrap(
        scores, lambda *x, axis: statistic(*x), n_resamples=20_000, method="percentile", rng=rng
    ).confidence_interval
    assert bootstrap(statistic, scores)[1:] == pytest.approx(
        theirs, abs=0.05 * (theirs.high - theirs.low)
    )


def test_profiles_one_seed_and_too_few():
    assert profile([np.array([0, 1]), np.array([1, 2, 3, 4])], np.array([0, 1, 4])).tolist() == [
        0.75,
        0.375,
        0,
    ]
    assert bootstrap(iqm, [np.array([3.0]), np.array([1.0, 2.0])]) == (2, None, None)
    assert [can_tell(n, n) for n in ([3], [4], [3, 3])] == [False, True, True]
