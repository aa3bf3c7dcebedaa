import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from scipy import stats

import bayesuvius as bv
import oracle

METHODS = ["exact", "rejection", "weighting", "importance", "gibbs", "metropolis"]


def joint_counts(model, frame, weights=None):
    shape = [len(model.states(name)) for name in model.variables]
    cells = np.ravel_multi_index([frame[name].cat.codes for name in model.variables], shape)
    return np.bincount(cells, weights, np.prod(shape))


@pytest.mark.parametrize("make", [oracle.random_net, oracle.random_factor_graph])
@pytest.mark.parametrize("method", ["exact", "rejection"])
def test_independent_rows_follow_the_whole_joint(make, method):
    rng, p_values = np.random.default_rng(0), []
    for seed in range(60):
        model = make(rng, most=6)
        evidence = oracle.random_evidence(model, rng) if seed % 3 else {}
        joint = oracle.joint(model, evidence).ravel()
        if not joint.any():
            with pytest.raises(bv.ImpossibleEvidence):
                model.sample(10, evidence, method=method, seed=seed)
            continue
        counts = joint_counts(model, model.sample(5000, evidence, method=method, seed=seed))
        assert not counts[joint == 0].any()
        expected = 5000 * joint / joint.sum()
        if (common := expected > 10).sum() > 1:
            scale = counts[common].sum() / expected[common].sum()
            p_values.append(stats.chisquare(counts[common], scale * expected[common]).pvalue)
    assert len(p_values) > 20
    assert stats.kstest(p_values, "uniform").pvalue > 0.001


@pytest.mark.parametrize("make", [oracle.random_net, oracle.random_factor_graph])
def test_a_few_exact_rows_at_a_time_follow_the_joint_too(make):
    """So few rows are traced back through the engine's pass, rather than drawn from tables."""
    rng, checked = np.random.default_rng(1), 0
    while checked < 8:
        evidence = oracle.random_evidence(model := make(rng, most=5), rng)
        if np.count_nonzero(joint := oracle.joint(model, evidence).ravel()) > 3:
            frames = (model.sample(15, evidence, seed=seed) for seed in range(100))
            counts = sum(joint_counts(model, frame) for frame in frames)
            below = stats.binom.cdf([counts, counts - 1], 1500, joint / joint.sum())
            assert below[0].min() > 1e-6
            assert below[1].max() < 1 - 1e-6
            checked += 1


def test_a_few_exact_rows_survive_weights_past_the_range_of_floats():
    up, down = (bv.Factor({"a": [0, 1]}, pair) for pair in ([1e-200, 1], [1, 1e-200]))
    link = bv.Factor({"a": [0, 1], "b": [0, 1]}, [[3, 0], [0, 1]])
    model = bv.FactorGraph([up] * 3 + [down] * 3 + [link])
    counts = sum(joint_counts(model, model.sample(15, seed=seed)) for seed in range(100))
    assert counts / 1500 == pytest.approx([0.75, 0, 0, 0.25], abs=0.04)


@pytest.mark.parametrize("method", METHODS)
def test_every_method_gives_a_frame_from_the_posterior(method):
    net, evidence = bv.examples.asia(), {"xray": "yes", "dysp": "yes"}
    frame = net.sample(30_001, evidence, do={"smoke": "no"}, method=method, seed=0)
    weighted = method in ("weighting", "importance")
    assert list(frame) == [*net.variables, *["weight"] * weighted]
    assert len(frame) == 30_001
    assert all(tuple(frame[name].cat.categories) == net.states(name) for name in net.variables)
    shares = joint_counts(net, frame, frame["weight"] if weighted else None) / len(frame)
    expected = oracle.posterior(net.do({"smoke": "no"}), net.variables, evidence).ravel()
    assert shares == pytest.approx(expected, abs=0.025)
    assert not shares[expected == 0].any()
    assert method == "exact" or frame.diagnostics.method == method


@pytest.mark.parametrize("method", METHODS)
def test_a_seed_fixes_the_rows_for_any_threads_and_instructions(method):
    net = bv.examples.grid(6, 6, states=3, zeros=0.1, seed=0)
    evidence = net.sample(1, seed=0).iloc[0][["x5_5", "x2_5"]]
    options = {"chains": 40, "blocks": "small"} if method in ("gibbs", "metropolis") else {}
    first = net.sample(20_000, evidence, seed=1, method=method, **options)
    levels = bv._core.simd_levels()
    try:
        for threads, level in zip((1, 3, 2), levels, strict=False):
            bv.configure(threads=threads)
            bv._core.set_simd(level)
            assert net.sample(20_000, evidence, seed=1, method=method, **options).equals(first)
    finally:
        bv._core.set_simd(levels[0])
    assert not net.sample(20_000, evidence, method=method, **options).equals(first)


@pytest.mark.parametrize("size", [1, 2, 5, 126, 127, 300, 40_000])
def test_any_number_of_states(size):
    chances = np.arange(size) % 3 + (size == 1) + 0.0
    net = bv.BayesNet([bv.Table("x", range(size), chances / chances.sum())])
    drawn = net.sample(20_000, seed=0)["x"].to_numpy()
    assert chances[drawn].all()
    below = np.bincount(drawn, minlength=size).cumsum() / len(drawn)
    assert below == pytest.approx(chances.cumsum() / chances.sum(), abs=0.015)


def test_wide_nodes_show_only_their_own_column():
    causes = [oracle.binary(f"c{index}", 0.01) for index in range(300)]
    net = bv.BayesNet([*causes, bv.NoisyOr("effect", {cause.name: 0.3 for cause in causes})])
    frame = net.sample(20_000, seed=0)
    assert list(frame) == list(net.variables)
    assert frame["effect"].astype(bool).mean() == pytest.approx(1 - 0.997**300, abs=0.015)


@pytest.mark.parametrize("chains", [1, 3, 16, 20])
@pytest.mark.parametrize("count", [1, 7, 5000])
def test_chains_give_as_many_rows_as_are_asked(count, chains):
    net = bv.examples.sprinkler()
    frame = net.sample(count, {"wet": "yes"}, method="gibbs", chains=chains, seed=0)
    assert len(frame) == count
    assert (frame["wet"] == "yes").all()


def test_rows_come_chain_after_chain():
    pair = bv.FactorGraph([bv.Factor({"a": [0, 1], "b": [0, 1]}, [[9, 1], [1, 9]])])

    def correlation(**options):
        drawn = pair.sample(32_000, method="gibbs", seed=0, **options)["a"].cat.codes
        return drawn.corr(drawn.shift())

    assert correlation() == pytest.approx(0.8**2, abs=0.03)
    assert correlation(thin=3) == pytest.approx(0.8**6, abs=0.03)


def test_no_rows_and_other_libraries():
    net = bv.examples.asia()
    assert net.sample(0).shape == (0, 8)
    rows = net.sample(50, seed=0).astype(str).to_dict("list")
    assert net.sample(50, seed=0, like=pl.DataFrame()).to_dict(as_series=False) == rows
    assert net.sample(50, seed=0, like=pa.table({})).to_pydict() == rows
    assert net.sample(50, seed=0, like=net.sample(3)).astype(str).to_dict("list") == rows


def test_the_weights_never_replace_a_variable():
    net = bv.BayesNet([oracle.binary("weight", 0.5)])
    with pytest.raises(bv.ModelError, match="weight="):
        net.sample(10, method="weighting")
    assert list(net.sample(10, method="weighting", weight="w")) == ["weight", "w"]


@pytest.mark.parametrize(
    ("count", "options", "message"),
    [
        (-1, {}, "count must be a whole number"),
        (2.5, {}, "count must be a whole number"),
        (5, {"seed": -1}, "seed must be"),
        (5, {"method": "gibs"}, "Did you mean 'gibbs'"),
        (5, {"method": "loopy"}, "methods that draw samples"),
        (5, {"thin": 2}, "'exact' has no option 'thin'"),
        (5, {"method": "gibbs", "samples": 2}, "no option 'samples'"),
    ],
)
def test_bad_options(count, options, message):
    with pytest.raises(bv.ModelError, match=message):
        bv.examples.asia().sample(count, **options)


def test_what_cannot_fit_is_refused():
    with pytest.raises(bv.TooLarge, match="fewer at a time"):
        bv.examples.asia().sample(1e15)
    with pytest.raises(bv.TooLarge, match="gibbs"):
        bv.examples.grid(60, 60, seed=0).sample(5, {"x59_59": 0})
