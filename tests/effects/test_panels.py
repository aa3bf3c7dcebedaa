import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf
from scipy import stats
from scipy.optimize import minimize, nnls

import bayesuvius as bv
from bayesuvius.effects import did, fixed_effects, synthetic_control
from bench.effects import designs, peer_answers

PANEL = {"outcome": "y", "unit": "unit", "time": "time"}
TREATED = {**PANEL, "treated": "d"}
SYNTHETIC = {**PANEL, "treated_unit": 0, "start": 22}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_john_snow():
    data = {"town": ["b", "b", "a", "a"], "year": [1849, 1854] * 2, "deaths": [85, 19, 135, 147]}
    effect = did(data, outcome="deaths", group="town", post="year", treated_group="b", after=1854)
    assert effect.estimate == pytest.approx(-78)
    assert np.isnan(effect.stderr)
    assert "too few rows" in effect.summary()


def test_the_two_by_two_design_agrees_with_statsmodels(rng):
    data = designs.two_by_two(rng).astype(float).assign(x=rng.normal(size=400))
    fit = smf.ols("y ~ group * post + x", data).fit(cov_type="HC2")
    effect = did(data, outcome="y", group="group", post="post", covariates="x")
    assert (effect.estimate, effect.stderr) == pytest.approx(
        (fit.params["group:post"], fit.bse["group:post"])
    )


def test_fixed_effects_agree_with_linearmodels():
    data = peer_answers.tables()[2]
    estimate, stderr = json.loads(peer_answers.PATH.read_text())["panel"]
    # The stored error lacks the small-sample factor for 40 units, 8 periods and 2 slopes.
    stderr *= np.sqrt(40 / 39 * (len(data) - 1) / (len(data) - 10))
    options = {**PANEL, "covariates": "x", "weights": "w"}
    for effect in (
        fixed_effects(data, **options, treatment="d"),
        did(data, **options, treated="d", method="twfe"),
    ):
        assert (effect.estimate, effect.stderr) == pytest.approx((estimate, stderr))


def test_the_event_study_agrees_with_a_regression_on_leads_and_lags(rng):
    data = designs.panel(rng, {4: 20}, 20, growth=0.5)
    data["event"] = np.where(data.unit < 20, data.time - 4, -1)
    model = smf.ols("y ~ C(event, Treatment(-1)) + C(unit) + C(time)", data)
    fit = model.fit(cov_type="cluster", cov_kwds={"groups": data.unit, "use_correction": False})
    events = did(data, **TREATED).to_frame()
    assert events.part.tolist() == [-4, -3, -2, 0, 1, 2, 3]
    np.testing.assert_allclose(events.estimate, fit.params.filter(like="event"))
    np.testing.assert_allclose(events.stderr, fit.bse.filter(like="event") * np.sqrt(40 / 39))


def test_a_trend_before_the_treatment_is_found(rng):
    for treated in (1, 20):
        data = designs.panel(rng, {4: treated}, 40)
        data["y"] += 2 * data.time * (data.unit < treated)
        assert did(data, **TREATED).diagnostics.pre_trend_p < 0.03


def test_the_staggered_default_is_right_where_effects_grow(rng):
    data = designs.panel(rng, {1: 20, 4: 20, 6: 20}, 3, growth=1.0)
    data["y"] = data.effect + np.sin(data.unit) + data.time**2
    effect, truth = did(data, **TREATED), data.effect[data.d].mean()
    assert effect.estimate == pytest.approx(truth)
    assert [effect.parts[event].estimate for event in (-2, 0, 3)] == pytest.approx([0, 1, 4])
    assert did(data, **TREATED, method="twfe").estimate < truth / 2


@pytest.mark.parametrize("controls", ["not_yet", "never"])
@pytest.mark.parametrize("covariates", [[], ["x"]])
def test_group_time_effects_agree_with_taking_each_comparison_alone(rng, controls, covariates):
    data = designs.panel(rng, {0: 2, 2: 12, 4: 12}, 12, periods=6, growth=0.5)
    data["x"], starts = np.cos(data.unit), data.time.where(data.d, 99).groupby(data.unit).min()
    data = data[rng.random(len(data)) < 0.9]
    wide, effects = data.pivot(index="unit", columns="time", values="y"), []
    for start, period in [(g, t) for g in (2, 4) for t in range(g, 6)]:
        pairs = pd.DataFrame({"change": wide[period] - wide[start - 1], "x": np.cos(wide.index)})
        known = pairs[(starts == start) & wide[start].notna()].dropna()
        # A unit whose first treated row is missing seems to start later, from a missing period.
        pool = pairs[starts > (period if controls == "not_yet" else 5)].dropna()
        trend = smf.ols(f"change ~ {' + '.join(['1', *covariates])}", pool).fit()
        effects += list(known.change - trend.predict(known))
    effect = did(
        data.sample(frac=1, random_state=0), **TREATED, controls=controls, covariates=covariates
    )
    assert effect.estimate == pytest.approx(np.mean(effects))
    assert effect.n + sum(effect.left_out.values()) == len(data) > effect.n


def test_one_treated_unit_gets_fishers_exact_test(rng):
    data = designs.panel(rng, {4: 1}, 39)
    effect = did(data, **TREATED)

    def p_value(null):
        wide = data.assign(y=data.y - null * data.d).pivot(index="unit", columns="time", values="y")
        changes = (wide.loc[:, 4:].mean(axis=1) - wide.loc[:, :3].mean(axis=1)).to_numpy()
        placebos = np.abs(changes - changes.mean())
        return np.mean(placebos >= placebos[0])

    assert effect.p_value == pytest.approx(p_value(0))
    lower, upper = effect.interval(0.9)
    assert (
        min(p_value(lower + 1e-6), p_value(upper - 1e-6))
        > 0.1
        >= max(p_value(lower - 1e-6), p_value(upper + 1e-6))
    )
    assert effect.interval(0.99) == (-np.inf, np.inf)
    data["group"], data["post"] = data.unit == 0, data.time >= 4
    for same in (
        did(data, outcome="y", group="group", post="post", unit="unit"),
        fixed_effects(data, **PANEL, treatment="d"),
    ):
        assert same.interval() == pytest.approx(effect.interval())


@pytest.mark.parametrize(
    "periods",
    [
        [f"t{number}" for number in range(6, 14)],
        [str(number) for number in range(6, 14)],
        [f"Q{quarter} {year}" for year in (2010, 2011) for quarter in range(1, 5)],
        [f"2020-{month}" for month in range(5, 13)],
        pd.date_range("2020-01-01", periods=8),
        pd.Categorical(list("qwertyui"), categories=list("qwertyui")),
    ],
)
def test_periods_are_put_in_the_order_of_time(rng, periods):
    data = designs.panel(rng, {2: 10, 5: 10}, 10, growth=1.0).sample(frac=1, random_state=0)
    renamed = data.assign(time=pd.Series(periods).take(data.time).array)
    assert did(renamed, **TREATED).interval() == pytest.approx(did(data, **TREATED).interval())


def test_periods_with_no_order_are_never_sorted_as_text(rng):
    names = np.array(["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug"])
    data = designs.panel(rng, {4: 10}, 10)
    effect = did(data.assign(time=names[data.time]), **TREATED)
    assert (effect.estimate, len(effect.parts)) == (pytest.approx(did(data, **TREATED).estimate), 0)
    data = designs.panel(rng, {2: 10, 4: 10}, 10)
    with pytest.raises(bv.DataError, match="no clear order"):
        did(data.assign(time=names[data.time]), **TREATED)
    with pytest.raises(bv.DataError, match="no clear order"):
        did(data.assign(time=pd.Categorical(names[data.time])), **TREATED)


@pytest.mark.parametrize(
    ("names", "ordered"),
    [
        (["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug"], False),
        (["FY96", "FY97", "FY98", "FY99", "FY00", "FY01", "FY02", "FY03"], True),
        (list("abcdefgh"), True),
    ],
)
def test_a_categorical_in_the_users_own_order_gives_the_periods(rng, names, ordered):
    data = designs.panel(rng, {2: 10, 4: 10}, 10)
    times = pd.Categorical.from_codes(data.time, names, ordered=ordered)
    expected = did(data, **TREATED).estimate
    assert did(data.assign(time=times), **TREATED).estimate == pytest.approx(expected)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x: pd.concat([x, x[10:11]]), "duplicate rows for unit=1 at time=2"),
        (lambda x: x.assign(d=False), "'d' has only one level: the treated arm is empty"),
        (lambda x: x[x.unit < 10], "the control arm is empty"),
        (lambda x: x.assign(d=x.d & (x.index != 6)), "switches off again for unit=0 at time=6"),
        (lambda x: x.assign(d=x.d * 0.5), "fixed_effects"),
        (lambda x: x.assign(d=x.unit < 10), "'d' is collinear with the fixed effects"),
    ],
)
def test_a_bad_panel_is_named(rng, change, message):
    with pytest.raises(bv.DataError, match=message):
        did(change(designs.panel(rng, {4: 10}, 10)), **TREATED)


def test_an_empty_cell_is_named(rng):
    data = designs.two_by_two(rng).query("group or not post")
    with pytest.raises(bv.DataError, match="control group of 'group' is empty in the later period"):
        did(data, outcome="y", group="group", post="post")


def test_synthetic_weights_are_the_best_on_the_simplex(rng):
    data = designs.donors(rng, 60)
    effect = synthetic_control(data, **SYNTHETIC, placebos=3)
    weights = effect.diagnostics.weights.set_index("unit").weight.reindex(
        range(1, 60), fill_value=0
    )
    table = data.y.to_numpy().reshape(60, 30)
    gaps = table[0] - table[1:]
    gram = gaps[:, :22] @ gaps[:, :22].T
    unit_sum = {"type": "eq", "fun": lambda w: w.sum() - 1, "jac": np.ones_like}
    best = minimize(
        lambda w: (w @ gram @ w, 2 * gram @ w),
        np.full(59, 1 / 59),
        jac=True,
        bounds=[(0, 1)] * 59,
        constraints=unit_sum,
        tol=1e-12,
    )
    np.testing.assert_allclose(weights, best.x, atol=1e-5)
    assert effect.estimate == pytest.approx((weights @ gaps)[22:].mean())


def test_a_large_effect_outranks_every_placebo(rng):
    data = designs.donors(rng)
    data["y"] += 20 * ((data.unit == 0) & (data.time >= 22))
    data["time"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(data.time, "D")
    effect = synthetic_control(pl.from_pandas(data), **SYNTHETIC | {"start": "2020-01-23"})
    assert effect.p_value == effect.diagnostics.rmse_ratio_p == 1 / 40
    assert 15 < effect.interval().lower < 21 < effect.interval().upper


def test_a_gap_in_a_synthetic_panel_is_named(rng):
    data = designs.donors(rng, 6)
    for broken in (data.drop(index=65), data.assign(y=data.y.mask(data.index == 65))):
        with pytest.raises(bv.DataError, match="gap: 'y' is missing for unit=2 at time=5"):
            synthetic_control(broken, **SYNTHETIC)
        assert synthetic_control(broken, **SYNTHETIC, donors=[1, 3, 4, 5]).n == 150
    with pytest.raises(bv.DataError, match="leaves no periods before"):
        synthetic_control(data, **SYNTHETIC | {"start": 0})
    with pytest.raises(bv.DataError, match="9 is not a state of 'unit'"):
        synthetic_control(data, **SYNTHETIC | {"treated_unit": 9})


@pytest.mark.parametrize(
    ("periods", "start", "first"),
    [
        ([f"2020-{month:02}" for month in range(3, 11)], "2020-07-01", "2020-07"),
        ([f"{y}Q{q}" for y in (2020, 2021) for q in range(1, 5)], "2020-07-01", "2020Q3"),
        (pd.date_range("2020-01-01", periods=8, freq="MS"), "2020Q3", "2020-07-01"),
        (pd.date_range("2020-01-01", periods=8, freq="MS"), "2020-06-02", "2020-07-01"),
        (range(2000, 2008), "2005-01-01", "2005"),
        (range(0, 40, 5), 12, "15"),
    ],
)
def test_a_start_may_be_written_unlike_the_periods(rng, periods, start, first):
    data = {"u": np.repeat(range(4), 8), "t": list(periods) * 4, "y": rng.normal(size=32)}
    found = synthetic_control(data, outcome="y", unit="u", time="t", treated_unit=0, start=start)
    assert f"from {first} " in found.title


def test_a_date_is_not_compared_with_weeks(rng):
    weeks = [f"2020w{week}" for week in range(1, 9)]
    data = {"u": np.repeat(range(4), 8), "t": weeks * 4, "y": rng.normal(size=32)}
    with pytest.raises(bv.DataError, match="not a state of 't'"):
        synthetic_control(data, outcome="y", unit="u", time="t", treated_unit=0, start="2020-02")


def test_a_few_changing_units_give_the_t_test_of_their_own_slopes(rng):
    unit, time = np.divmod(np.arange(1800), 6)
    y, roles = rng.normal(size=1800), {"outcome": "y", "unit": "u", "treatment": "d"}
    slopes = np.diff(y.reshape(300, 2, 3).mean(axis=2))[:3, 0]
    found = fixed_effects({"y": y, "u": unit, "d": (unit < 3) & (time >= 3)}, **roles)
    expected = stats.ttest_1samp(slopes, 0).confidence_interval()
    assert found.interval() == pytest.approx(tuple(expected), abs=0.01)
    with pytest.warns(bv.effects.EffectWarning, match="only one cluster"):
        found = fixed_effects({"y": y, "u": unit, "d": (unit < 1) & (time >= 3)}, **roles)
    assert (*found.interval(), found.p_value) == (-np.inf, np.inf, 1)


def test_clusters_that_each_hold_both_arms_give_the_t_test_of_their_own_effects(rng):
    y = rng.normal(size=(8, 2, 20, 2))
    cluster, group, _, post = np.indices(y.shape).reshape(4, -1)
    data = {"y": y.ravel(), "c": cluster, "g": group, "p": post, "d": group * post}
    data["u"] = np.arange(y.size) // 2
    own = np.diff(np.diff(y.mean(axis=2), axis=1), axis=2).ravel()
    expected = tuple(stats.ttest_1samp(own, 0).confidence_interval())
    for roles in ({"group": "g", "post": "p"}, {"unit": "u", "time": "p", "treated": "d"}):
        found = did(data, outcome="y", cluster="c", **roles)
        assert found.interval() == pytest.approx(expected, abs=0.005)


def test_a_synthetic_control_of_many_donors_is_the_best_mix(rng):
    table = rng.normal(size=(90, 160))
    unit, time = np.indices(table.shape)
    data = pd.DataFrame({"unit": unit.ravel(), "time": time.ravel(), "y": table.ravel()})
    effect = synthetic_control(data, **PANEL, treated_unit=0, start=150, placebos=3)
    gaps = (table[0] - table[1:]).T
    weights = nnls(np.vstack([gaps[:150], np.ones(89)]), np.eye(151)[-1])[0]
    assert np.count_nonzero(weights) > 16
    assert effect.estimate == pytest.approx((gaps[150:] @ weights).mean() / weights.sum())
