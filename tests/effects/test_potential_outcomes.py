import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.api as sm
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeRegressor
from statsmodels.treatment.treatment_effects import TreatmentEffect

import bayesuvius as bv
from bayesuvius.effects import EffectWarning, ate, att, atu
from bench.effects import designs

ROLES = {"treatment": "t", "outcome": "y"}
ADJUSTED = {**ROLES, "confounders": designs.CONFOUNDERS}
METHODS = ["aipw", "ipw", "regression", "strata", "matching"]


@pytest.fixture
def data():
    return designs.observational(np.random.default_rng(0), 400)


@pytest.mark.parametrize(
    ("method", "theirs", "estimator", "group"),
    [
        ("aipw", "aipw", ate, None),
        ("ipw", "ipw", ate, "all"),
        ("ipw", "ipw", att, 1),
        ("regression", "ra", ate, "all"),
        ("regression", "ra", atu, 0),
    ],
)
def test_estimates_and_errors_agree_with_statsmodels(data, method, theirs, estimator, group):
    terms = sm.add_constant(data[designs.CONFOUNDERS].to_numpy())
    selection = sm.Logit(data.t.to_numpy(), terms).fit(disp=False)
    study = TreatmentEffect(sm.OLS(data.y.to_numpy(), terms), data.t.to_numpy(), selection)
    expected = getattr(study, theirs)(**({} if group is None else {"effect_group": group}))
    effect = estimator(data, **ADJUSTED, method=method, errors="hc0")
    assert (effect.estimate, effect.stderr) == pytest.approx(
        (expected.effect[0], expected.sd[0]), rel=1e-4
    )


@pytest.mark.parametrize("method", ["aipw", "ipw", "regression"])
@pytest.mark.parametrize("estimator", [ate, att, atu])
def test_the_error_is_the_spread_of_each_rows_influence(estimator, method):
    data = designs.observational(np.random.default_rng(1), 36).assign(w=np.linspace(1, 2, 36))
    options = {**ROLES, "confounders": ["x0"], "method": method, "weights": "w", "errors": "hc0"}
    effect, columns = estimator(data, **options), {name: x.to_numpy() for name, x in data.items()}
    nudged = [
        estimator(columns | {"w": columns["w"] * (1 + 1e-5 * row)}, **options) for row in np.eye(36)
    ]
    influence = [(own.estimate - effect.estimate) / 1e-5 for own in nudged]
    assert effect.stderr == pytest.approx(np.linalg.norm(influence), rel=1e-4)


@pytest.mark.parametrize("method", METHODS)
def test_simpsons_paradox_is_resolved(method):
    cells = {("m", 0): (40, 12), ("m", 1): (20, 8), ("f", 0): (20, 1), ("f", 1): (40, 3)}
    rows = [(sex, t, row < hits) for (sex, t), (size, hits) in cells.items() for row in range(size)]
    data = pd.DataFrame(rows, columns=["sex", "t", "y"])
    assert ate(data, **ROLES, confounders="sex", method=method).estimate == pytest.approx(
        0.2375 - 0.175
    )
    assert att(data, **ROLES, confounders="sex", method=method).estimate == pytest.approx(
        0.1 / 3 + 0.025 * 2 / 3
    )


def test_the_books_table_has_no_selection_bias():
    data = {"t": [0] * 5 + [1] * 5, "y": [0, 0, 1, 1, 1, 0, 1, 1, 1, 1]}
    effect = bv.effects.simple_difference(data, **ROLES, confounders=[])
    assert effect.estimate == pytest.approx(0.2)
    parts = {name: part.estimate for name, part in effect.parts.items()}
    assert parts == pytest.approx({"ate": 0.2, "att": 0.2, "atu": 0.2, "selection_bias": 0})


def test_the_simple_difference_is_the_att_and_the_bias(data):
    effect = bv.effects.simple_difference(data, **ADJUSTED)
    assert effect.estimate == pytest.approx(np.diff(data.groupby("t").y.mean())[0])
    assert effect.parts["att"].estimate == pytest.approx(att(data, **ADJUSTED).estimate)
    assert effect.parts["selection_bias"].estimate == pytest.approx(
        effect.estimate - effect.parts["att"].estimate
    )


@pytest.mark.parametrize("rule", [{"neighbours": 1}, {"neighbours": 3}, {"radius": 1.5}])
@pytest.mark.parametrize("columns", [["x0"], designs.CONFOUNDERS])
@pytest.mark.parametrize("digits", [0, 8])
def test_matching_agrees_with_comparing_all_pairs(data, rule, columns, digits):
    data = data.round(dict.fromkeys(columns, digits))
    x, t, y = data[columns].to_numpy(), data.t.to_numpy(), data.y.to_numpy()
    gaps = x[:, None] - x
    distances = np.sqrt(
        np.einsum("ijk,kl,ijl->ij", gaps, np.linalg.inv(np.atleast_2d(np.cov(x.T))), gaps)
    )
    distances[t[:, None] == t] = np.inf
    reach = rule.get("radius") or np.sort(distances)[:, [rule["neighbours"] - 1]]
    matches = distances <= reach + 1e-9
    expected = np.mean((2 * t - 1) * (y - matches @ y / matches.sum(axis=1)))
    effect = ate(
        data, **ROLES, confounders=columns, method="matching", bias_correction=False, **rule
    )
    assert effect.estimate == pytest.approx(expected)


def test_bias_correction_makes_matching_exact_for_a_linear_outcome(data):
    data["y"] = 2 * data.t + data.x0 - 3 * data.x1
    for distance in ("mahalanobis", "propensity"):
        assert att(
            data, **ADJUSTED, method="matching", distance=distance
        ).estimate == pytest.approx(2)


def test_rows_with_no_match_are_counted(data):
    with pytest.warns(EffectWarning, match="no match within the radius"):
        effect = att(data, **ADJUSTED, method="matching", radius=0.3)
    assert 0 < effect.left_out["no match within the radius"] == len(data) - effect.n


def test_learners_are_cross_fitted(data):
    models = {"outcome_model": LinearRegression(), "propensity_model": LogisticRegression()}
    usual, learnt = ate(data, **ADJUSTED), ate(data, **ADJUSTED, **models)
    assert learnt.estimate == pytest.approx(usual.estimate, abs=usual.stderr / 2)
    assert learnt.estimate == ate(data, **ADJUSTED, **models).estimate
    assert not hasattr(models["outcome_model"], "coef_")
    # A tree that saw the rows it predicts would leave no residuals, and so a smaller error.
    assert (
        ate(data, **ADJUSTED, outcome_model=DecisionTreeRegressor(random_state=0)).stderr
        > 1.15 * usual.stderr
    )


def test_conditional_effects_are_those_of_each_group(data):
    data["side"] = np.where(data.x0 > 0, "high", "low")
    effect = ate(data, **ROLES, confounders=[*designs.CONFOUNDERS, "side"], by="side")
    assert effect.parts["high"].estimate == pytest.approx(
        ate(data[data.x0 > 0], **ADJUSTED).estimate
    )
    assert effect.to_frame().part.tolist() == ["high", "low"]


def test_the_balance_table(data):
    balance = ate(data, **ADJUSTED, method="ipw").diagnostics["balance"].set_index("term")
    arms = data.groupby("t").x0
    assert balance.before["x0"] == pytest.approx(
        np.diff(arms.mean())[0] / np.sqrt(arms.var(ddof=0).mean())
    )
    assert balance.after.abs().max() < 0.05


@pytest.mark.parametrize("method", METHODS)
def test_a_group_with_one_arm_is_reported_and_never_dropped_unseen(method):
    data = designs.stratified(np.random.default_rng(0), 300, 4)
    data = data[(data.s != 2) | ~data.t].astype({"s": "category"})
    options = {**ROLES, "confounders": ["s"], "method": method}
    with pytest.raises(bv.NotIdentifiable, match=r"positivity.*no treated rows where s=2"):
        ate(data, **options)
    rest = data[data.s != 2]
    for effect, expected in [
        (att(data, **options), att(rest, **options)),
        (ate(data, **options, trim=0.01), ate(rest, **options)),
    ]:
        assert (effect.estimate, effect.n) == (pytest.approx(expected.estimate), len(rest))
        assert sum(effect.left_out.values()) == len(data) - len(rest)


def test_poor_overlap_is_reported_and_trimmed_only_on_request(data):
    data["t"] = 4 * data.x0 + np.random.default_rng(1).logistic(size=len(data)) > 0
    with pytest.warns(EffectWarning, match="poor overlap"):
        effect = ate(data, **ADJUSTED)
    assert (effect.n, effect.diagnostics.propensity_range[0] < 0.002) == (len(data), True)
    assert ate(data, **ADJUSTED, trim=0.1).n < len(data) / 2
    with pytest.raises(bv.NotIdentifiable, match=r"positivity.*'x0'"):
        ate(data.assign(t=data.x0 > 0), **ADJUSTED)


def test_a_graph_chooses_the_confounders_and_refuses_bad_ones(data):
    graph = bv.Graph.parse("x0 -> t -> m -> y; x0 -> y; x1 -> t; x1 -> y; x2 -> y")
    data["m"] = data.t + data.x2
    effect = ate(data, **ROLES, graph=graph)
    assert effect.diagnostics.confounders == ("x0", "x1")
    assert effect.estimate == ate(data, **ROLES, confounders=["x0", "x1"]).estimate
    for options in ({"confounders": ["x0"]}, {"confounders": ["x0", "x1", "m"]}, {"by": "m"}):
        with pytest.raises(bv.NotIdentifiable, match="adjustment set"):
            ate(data, **ROLES, graph=graph, **options)
    with pytest.raises(bv.NotIdentifiable, match="lacks 'x1'"):
        ate(data.drop(columns="x1"), **ROLES, graph=graph)


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.Table.from_pandas])
def test_every_kind_of_frame_gives_the_same_and_gets_its_kind_back(data, convert):
    data["y"] = data.y.mask(data.index < 7)
    data["t"] = np.where(data.t, "drug", "placebo")
    expected, other = ate(data, **ADJUSTED, treated="drug"), convert(data)
    effect = pickle.loads(pickle.dumps(ate(other, **ADJUSTED, treated="DRUG")))
    assert effect.summary() == expected.summary()
    assert "393 used; 7 left out for gaps in 'y'" in repr(effect)
    assert type(effect.diagnostics.balance) is type(effect.to_frame()) is type(other)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"t": 1}, {}, "'t' has only one level: the control arm is empty"),
        ({"y": lambda x: x.y.where(x.t == 0)}, {}, "the treated arm is empty.*gaps in 'y'"),
        ({"t": lambda x: x.index == 0}, {}, "treated arm of 't' has only one row"),
        ({"t": lambda x: x.t + 1}, {}, "must be 0 and 1.*treated="),
        ({"t": lambda x: x.index % 3}, {"treated": 2}, "control="),
        ({"x2": lambda x: x.x0 - x.x1}, {}, "'x2' is collinear with 'x0', 'x1'"),
        (
            {"x2": lambda x: x.x2.astype(str).mask(x.index == 3, "n/a")},
            {},
            "numbers stored as text, such as 'n/a'",
        ),
        ({"x2": lambda x: x.x2.mask(x.index == 3, np.inf)}, {}, "'x2' is infinite in row 3"),
        ({}, {"confounders": ["x0", "t"]}, "'t' is given both as"),
        ({}, {"confounders": None}, r"confounders=\[\] says"),
        ({}, {"confounders": ["x00"]}, "Did you mean 'x0'"),
        ({}, {"method": "aipv"}, "Did you mean 'aipw'"),
        ({}, {"neighbours": 2}, "method='aipw' has no option 'neighbours'"),
        ({}, {"cluster": "t"}, "only one cluster"),
    ],
)
def test_bad_input_is_named(data, change, options, message):
    with pytest.raises(bv.Error, match=message):
        ate(data.assign(**change), **ADJUSTED | options)


@pytest.mark.parametrize("takes_weights", [True, False])
def test_learners_follow_the_sampling_weights(takes_weights):
    """All the cases were sampled, and a tenth of the others."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=40_000)
    t, risks = rng.logistic(size=len(x)) < x, 1 / (1 + np.exp(3 - x - [[0], [1]]))
    y = rng.random(len(x)) < np.where(t, risks[1], risks[0])
    data = pd.DataFrame({"x": x, "t": t, "y": y, "w": np.where(y, 1, 10)})
    data = data[rng.random(len(x)) < 1 / data.w]
    model = LogisticRegression() if takes_weights else make_pipeline(LogisticRegression())
    learners = {"outcome_model": model, "propensity_model": model}
    effect = ate(data, treatment="t", outcome="y", confounders=["x"], weights="w", **learners)
    assert effect.estimate == pytest.approx(np.diff(risks.mean(axis=1))[0], abs=0.015)
