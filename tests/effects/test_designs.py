"""Instruments, discontinuities and mediation, and what every effect can do."""

import json
import pickle

import numpy as np
import pytest
import statsmodels.formula.api as smf

import bayesuvius as bv
from bayesuvius.effects import EffectWarning, iv, mediation, rdd
from bench.effects import designs, peer_answers

ANSWERS = json.loads(peer_answers.PATH.read_text())
JUMPS, DOSES, _ = peer_answers.tables()
ROLES = {"treatment": "t", "outcome": "y"}
TWO = {**ROLES, "instruments": ["z0", "z1"], "covariates": ["x"]}


@pytest.mark.parametrize("name", peer_answers.INSTRUMENTS)
def test_two_stage_least_squares_agrees_with_linearmodels(name):
    effect = iv(DOSES, **TWO, weights="w", **peer_answers.INSTRUMENTS[name][0])
    assert [effect.estimate, effect.stderr] == pytest.approx(ANSWERS[f"iv {name}"], rel=1e-9)


def test_the_overidentification_test_agrees_with_linearmodels():
    p = iv(DOSES, **TWO, errors="hc0").diagnostics.overidentification_p
    assert [p] == pytest.approx(ANSWERS["iv overidentification"])


def test_hc2_takes_its_leverage_from_the_second_stage():
    effect, data = (
        iv(DOSES, **TWO),
        DOSES.assign(fitted=smf.ols("t ~ z0 + z1 + x", DOSES).fit().fittedvalues),
    )
    second = smf.ols("y ~ fitted + x", data).fit()
    residuals = second.resid + second.params.fitted * (data.fitted - data.t)
    scaled = residuals / np.sqrt(1 - second.get_influence().hat_matrix_diag)
    assert effect.stderr == pytest.approx(np.linalg.norm(second.model.pinv_wexog[1] * scaled))


def test_one_binary_instrument_gives_walds_ratio():
    data = DOSES.assign(z=DOSES.z0 + DOSES.z1 > 0)
    gaps = data.groupby("z")[["y", "t"]].mean().diff().iloc[1]
    assert iv(data, **ROLES, instruments="z").estimate == pytest.approx(gaps.y / gaps.t)


def test_absorbed_factors_act_as_categorical_covariates():
    absorbed = iv(DOSES, **TWO, absorb="g")
    listed = iv(DOSES, **TWO | {"covariates": ["x", "g"]}, categorical="g")
    assert (absorbed.stderr, *absorbed.interval()) == pytest.approx(
        (listed.stderr, *listed.interval())
    )


@pytest.mark.parametrize("names", [["z0"], ["z0", "z1"]])
def test_the_anderson_rubin_test_is_just_rejected_at_the_bounds(names):
    effect = iv(DOSES, **TWO | {"instruments": names})
    for value, p in [*((bound, 0.1) for bound in effect.interval(0.9)), (0, effect.p_value)]:
        fit = smf.ols(f"I(y - {value} * t) ~ x + {' + '.join(names)}", DOSES).fit(cov_type="HC2")
        assert fit.f_test(names).pvalue == pytest.approx(p)


def test_a_useless_instrument_bounds_nothing():
    data = designs.instrumented(np.random.default_rng(0), strength=0)
    with pytest.warns(EffectWarning, match="weak"):
        effect = iv(data, **ROLES, instruments="z0")
    assert effect.interval() == (-np.inf, np.inf)


def test_full_compliance_gives_the_difference_in_means():
    data = DOSES.assign(t=DOSES.z0 > 0, z=DOSES.z0 > 0)
    effect, expected = (
        iv(data, **ROLES, instruments="z"),
        bv.effects.ate(data, **ROLES, confounders=[]),
    )
    assert (effect.estimate, effect.stderr) == pytest.approx((expected.estimate, expected.stderr))


def test_bad_instruments_are_named():
    with pytest.raises(bv.DataError, match="'z1' is collinear with 'x'"):
        iv(DOSES.assign(z1=2 * DOSES.x), **TWO)
    with pytest.raises(bv.DataError, match="'t' has only one level"):
        iv(DOSES.assign(t=3), **TWO)
    with pytest.raises(bv.NotIdentifiable, match="do not move 't'"):
        iv(DOSES.assign(t=DOSES.x), **TWO)
    with pytest.raises(bv.NotIdentifiable, match="'z1' is not an instrument"):
        iv(DOSES, **TWO, graph=bv.Graph.parse("z0 -> t -> y; z1 -> t; z1 -> y; x -> y; t <-> y"))


@pytest.mark.parametrize("name", peer_answers.DISCONTINUITIES)
def test_discontinuities_agree_with_rdrobust(name):
    effect = rdd(JUMPS, **{"outcome": "y", "running": "x"} | peer_answers.DISCONTINUITIES[name][0])
    found = [
        effect.diagnostics[key]
        for key in ("bias_corrected", "robust_stderr", "bandwidth", "bias_bandwidth")
    ]
    # rdrobust takes its small-sample factor for clusters one side at a time.
    tolerance = 0.02 if name == "clustered" else 1e-7
    assert [effect.estimate, effect.stderr, *found] == pytest.approx(
        ANSWERS[f"rdd {name}"], rel=tolerance
    )


def test_the_running_variables_units_do_not_matter():
    moved = rdd(JUMPS.assign(x=1e6 * JUMPS.x + 5e8), outcome="y", running="x", cutoff=5e8)
    assert moved.interval() == pytest.approx(rdd(JUMPS, outcome="y", running="x").interval())


def test_manipulation_shows_in_the_density():
    assert rdd(JUMPS, outcome="y", running="x").diagnostics.density_p > 0.05
    pushed = JUMPS.x.mask(JUMPS.x.between(-0.15, 0) & (JUMPS.index % 3 > 0), -JUMPS.x)
    assert "manipulation" in rdd(JUMPS.assign(x=pushed), outcome="y", running="x").summary()


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ("x < 0", {}, "no data above the cutoff 0"),
        ("x < 2", {"cutoff": -4}, "no data below the cutoff -4"),
        ("abs(x) > 0.5", {}, "too little data near the cutoff"),
        ("x < 0 or x > 0.2", {"bandwidth": 0.3}, "too little data near the cutoff.*above"),
        ("x < 2", {"bandwidth": 1e-4}, "too little data near the cutoff"),
    ],
)
def test_no_data_near_the_cutoff_is_named(rows, options, message):
    with pytest.raises(bv.DataError, match=message):
        rdd(JUMPS.query(rows), outcome="y", running="x", **options)


def test_mediation_splits_the_total_effect():
    data = designs.mediated(np.random.default_rng(0))
    data["n"] = data.t + np.sin(np.arange(len(data)))
    parts = mediation(data, **ROLES, mediators=["m", "n"], covariates="x").parts
    full, total = (
        smf.ols(f"y ~ t + x{more}", data).fit(cov_type="HC2") for more in (" + m + n", "")
    )
    assert (parts["direct"].estimate, parts["direct"].stderr) == pytest.approx(
        (full.params.t, full.bse.t)
    )
    assert parts["total"].estimate == pytest.approx(total.params.t)
    assert parts["total"].stderr == pytest.approx(total.bse.t, rel=0.02)
    push = smf.ols("m ~ t + x", data).fit().params.t
    assert parts["through m"].estimate == pytest.approx(push * full.params.m)
    lower, upper = parts["through m"].interval()
    assert 0 < parts["through m"].estimate - lower < upper - parts["through m"].estimate
    assert upper - lower == pytest.approx(2 * 1.96 * parts["through m"].stderr, rel=0.05)


def test_every_effect_pickles_and_plots_users_names_as_text():
    rng, odd = np.random.default_rng(0), r"$\frac{$ in $"
    panel = {"outcome": odd, "unit": "unit", "time": "time"}
    cases = [
        (bv.effects.ate, designs.observational(rng), {"treatment": "t", "confounders": ["x0"]}),
        (iv, DOSES, TWO),
        (rdd, JUMPS, {"running": "x"}),
        (mediation, designs.mediated(rng), {"treatment": "t", "mediators": "m"}),
        (bv.effects.did, designs.two_by_two(rng), {"group": "group", "post": "post"}),
        (bv.effects.did, designs.panel(rng, {4: 1}, 20), {**panel, "treated": "d"}),
        (
            bv.effects.synthetic_control,
            designs.donors(rng, 8),
            {**panel, "treated_unit": 0, "start": 22},
        ),
    ]
    ax = None
    for estimator, data, options in cases:
        effect = estimator(data.rename(columns={"y": odd}), **options | {"outcome": odd})
        copy = pickle.loads(pickle.dumps(effect))
        assert copy.summary() == effect.summary()
        ax = copy.plot(ax)
        assert r"\$\frac{\$" in ax.get_title()
        ax.title.get_window_extent()
        ax.yaxis.label.get_window_extent()
        ax.clear()
    with pytest.raises(AttributeError, match="cannot be changed"):
        effect.estimate = 0
    with pytest.raises(bv.ModelError, match="level must be"):
        effect.interval(95)


def weakly_fuzzy(seed, push):
    rng = np.random.default_rng(seed)
    x, (hidden, noise) = rng.uniform(-1, 1, 1000), rng.normal(size=(2, 1000))
    dose = push * (x >= 0) + hidden
    return {"x": x, "t": dose, "y": dose + 3 * hidden + 0.3 * noise + x}


@pytest.mark.filterwarnings("ignore::bayesuvius.effects.EffectWarning")
def test_a_weak_fuzzy_design_keeps_its_coverage():
    found = [rdd(weakly_fuzzy(seed, 0.1), **ROLES, running="x").interval() for seed in range(60)]
    assert np.mean([lower <= 1 <= upper for lower, upper in found]) > 0.88


def test_a_fuzzy_interval_ends_where_the_sharp_test_rejects():
    data, options = weakly_fuzzy(0, 1.5), {"outcome": "y", "running": "x", "bandwidth": 0.5}
    for end in rdd(data, treatment="t", **options).interval():
        sharp = rdd(data | {"y": data["y"] - end * data["t"]}, **options)
        assert sharp.p_value == pytest.approx(0.05, rel=1e-4)


def test_one_cluster_on_a_side_is_refused():
    data = JUMPS.assign(c=np.where(JUMPS.x < 0, -1, JUMPS.index % 9))
    with pytest.raises(bv.DataError, match="several clusters on each side"):
        rdd(data, outcome="y", running="x", cluster="c", bandwidth=0.5)


@pytest.mark.filterwarnings("ignore::bayesuvius.effects.EffectWarning")
def test_a_graph_counts_absorbed_columns_as_adjusted_for():
    data, roles = DOSES.assign(s=DOSES.index % 5), ROLES | {"instruments": "z0", "absorb": "s"}
    confounded = bv.Graph.parse("z0 -> t -> y; t <-> y; s -> {z0 y}")
    assert iv(data, **roles, graph=confounded).estimate == iv(data, **roles).estimate
    with pytest.raises(bv.NotIdentifiable, match="not an instrument"):
        iv(data, **roles, graph=bv.Graph.parse("z0 -> t -> y; t <-> y; z0 -> s <-> y"))
