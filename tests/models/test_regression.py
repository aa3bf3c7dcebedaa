import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from sklearn.base import clone
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import bayesuvius as bv
from bayesuvius import _core
from bayesuvius.models import LinearRegression, LogisticRegression


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({
        "kind": rng.choice(["a", "b", "c"], 300),
        "x": rng.normal(size=300),
        "year": rng.integers(1990, 2020, 300),
        "firm": rng.integers(15, size=300),
        "town": rng.integers(6, size=300),
        "w": rng.uniform(0.5, 2, 300),
    })  # fmt: skip
    frame["y"] = frame.x + (frame.kind == "b") + np.sin(frame.firm) + rng.normal(size=300) * frame.w
    return frame.assign(won=(frame.y > 0.3).astype(int))


@pytest.mark.parametrize("errors", ["classical", "hc0", "hc1", "hc2", "hc3", "cluster"])
def test_least_squares_agrees_with_statsmodels(data, errors):
    columns, ours, theirs = ["kind", "x", "year"], {"errors": errors}, {"cov_type": errors.upper()}
    if errors == "classical":
        theirs = {}
    elif errors == "cluster":
        columns, ours = [*columns, "firm"], {"cluster": "firm"}
        theirs = {"cov_type": "cluster", "cov_kwds": {"groups": data.firm}}
    expected = smf.wls("y ~ kind + x + year", data, weights=data.w).fit(**theirs, use_t=True)
    model = LinearRegression(**ours).fit(data[columns], data.y, data.w)
    assert model.terms_ == ["(intercept)", "kind[b]", "kind[c]", "x", "year"]
    np.testing.assert_allclose([model.intercept_, *model.coef_], expected.params)
    np.testing.assert_allclose(model.covariance_, expected.cov_params(), rtol=1e-6)
    np.testing.assert_allclose(model.intervals(), expected.conf_int(), rtol=1e-6)
    np.testing.assert_allclose(model.p_values_, expected.pvalues, rtol=1e-5)
    np.testing.assert_allclose(model.predict(data), expected.fittedvalues)
    assert model.r_squared_ == pytest.approx(expected.rsquared)


@pytest.mark.parametrize("errors", ["classical", "hc1", "hc2"])
@pytest.mark.parametrize("factors", [["firm"], ["town", "firm"], ["town", "firm", "kind"]])
def test_absorbing_is_the_same_as_indicators(data, errors, factors):
    formula = "y ~ x + " + " + ".join(f"C({name})" for name in factors)
    expected = smf.wls(formula, data, weights=data.w).fit(
        cov_type=errors.upper().replace("CLASSICAL", "nonrobust")
    )
    model = LinearRegression(absorb=factors, errors=errors).fit(
        data[["x", *factors]], data.y, data.w
    )
    assert (*model.coef_, *model.stderr_) == pytest.approx((expected.params.x, expected.bse.x))
    np.testing.assert_allclose(model.predict(data), expected.fittedvalues, atol=1e-9)


def test_a_long_chain_of_fixed_effects_converges():
    rng, worker = np.random.default_rng(0), np.arange(1500) // 3
    x, firm = rng.normal(size=1500), (np.arange(1500) + 1) // 3
    model = LinearRegression(absorb=["worker", "firm"], errors="hc1")
    model.fit({"x": x, "worker": worker, "firm": firm}, 2 * x + worker**1.5 - 40 * firm + 1e6)
    assert model.coef_ == pytest.approx([2], abs=1e-7)


def test_without_an_intercept_every_category_has_a_term(data):
    model = LinearRegression(fit_intercept=False).fit(data[["kind", "x"]], data.y)
    expected = smf.ols("y ~ 0 + kind + x", data).fit()
    np.testing.assert_allclose(model.coef_, expected.params)
    np.testing.assert_allclose(model.predict(data), expected.fittedvalues)


def test_an_ill_conditioned_design_keeps_its_digits():
    powers = np.vander(np.arange(21.0), 8, increasing=True)[:, 1:]
    model = LinearRegression().fit(powers, 1 + powers.sum(axis=1))
    np.testing.assert_allclose(model.coef_, 1, rtol=1e-5)


def test_a_tall_ill_conditioned_design_has_the_weighted_solution():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(150_001, 1)) + 1e-4 * rng.normal(size=(150_001, 4))
    y, weights = x @ [1, 2, 3, 4] + rng.normal(size=len(x)), rng.random(len(x))
    expected = sm.WLS(y, sm.add_constant(x), weights).fit().params[1:]
    np.testing.assert_allclose(LinearRegression().fit(x, y, weights).coef_, expected, rtol=1e-7)
    # A column that differs from another only in the first rows is not collinear with it.
    x[10:, 3] = x[10:, 2]
    assert np.isfinite(LinearRegression().fit(x, y).coef_).all()


@pytest.mark.parametrize("level", _core.simd_levels())
def test_every_instruction_set_and_thread_count_agrees(level):
    rng, before = np.random.default_rng(0), _core.simd()
    x, y = rng.normal(size=(40_003, 7)), rng.normal(size=40_003)
    inverse = np.linalg.pinv(terms := sm.add_constant(x))
    scores = (y - terms @ (inverse @ y)) / np.sqrt(1 - np.einsum("ij,ji->i", terms, inverse))
    found = []
    try:
        _core.set_simd(level)
        for threads in (1, 3):
            bv.configure(threads=threads)
            found.append(LinearRegression().fit(x, y).stderr_.tolist())
    finally:
        _core.set_simd(before)
    assert found[0] == found[1] == pytest.approx(np.linalg.norm(inverse * scores, axis=1))


@pytest.mark.parametrize(("errors", "theirs"), [("classical", "nonrobust"), ("hc0", "HC0")])
def test_logistic_regression_agrees_with_statsmodels(data, errors, theirs):
    expected = smf.logit("won ~ kind + x + year", data).fit(disp=False, cov_type=theirs)
    labels = np.where(data.won, "yes", "no")
    model = LogisticRegression(errors=errors).fit(data[["kind", "x", "year"]], labels)
    np.testing.assert_allclose([*model.intercept_, *model.coef_[0]], expected.params)
    np.testing.assert_allclose(model.intervals(), expected.conf_int(), rtol=1e-5)
    np.testing.assert_allclose(model.predict_proba(data)[:, 1], expected.predict(data))
    assert model.log_likelihood_ == pytest.approx(expected.llf)
    assert model.score(data, labels) == np.mean((expected.predict(data) > 0.5) == data.won)


def test_logistic_regression_takes_weights_and_fixed_effects(data):
    data.loc[data.firm == 3, "won"] = 1
    kept = data[data.firm != 3]
    expected = smf.glm(
        "won ~ x + C(firm)", kept, family=sm.families.Binomial(), var_weights=kept.w
    ).fit(tol=1e-12)
    model = LogisticRegression(absorb="firm", errors="classical").fit(
        data[["x", "firm"]], data.won, data.w
    )
    assert (model.coef_[0, 0], model.stderr_[0]) == pytest.approx(
        (expected.params.x, expected.bse.x), rel=1e-5
    )
    np.testing.assert_allclose(model.predict_proba(kept)[:, 1], expected.fittedvalues, rtol=1e-6)
    assert sum(model.left_out_.values()) == len(data) - len(kept)


def test_many_rows_reach_the_same_maximum_even_with_a_rare_category():
    rng = np.random.default_rng(0)
    x = np.column_stack([rng.normal(size=60_000), np.arange(60_000) < 20])
    won = rng.logistic(size=60_000) < x[:, 0]
    for columns in (x[:, :1], x):
        residuals = won - LogisticRegression().fit(columns, won).predict_proba(columns)[:, 1]
        np.testing.assert_allclose(residuals @ sm.add_constant(columns), 0, atol=1e-6)


def test_collinearity_and_separation_are_named(data):
    with pytest.raises(bv.models.Collinear, match="'sum' is collinear with 'x', 'year'"):
        LinearRegression().fit(data[["x", "w", "year"]].assign(sum=data.x + data.year), data.y)
    with pytest.raises(bv.models.Collinear, match="'one' is constant"):
        LinearRegression().fit(data[["x"]].assign(one=0.1), data.y)
    with pytest.raises(
        bv.models.Collinear, match="'size' is collinear with the fixed effects of 'firm'"
    ):
        LinearRegression(absorb="firm").fit(data[["x", "firm"]].assign(size=data.firm**0.5), data.y)
    with pytest.raises(bv.models.Separated, match=r"by 'x' \(separation"):
        LogisticRegression().fit(data[["x", "w"]], data.x > 0.2)
    with pytest.raises(bv.models.Separated, match=r"by 'kind\[c\]' \(separation"):
        LogisticRegression().fit(data[["x", "kind"]], data.won.mask(data.kind == "c", 1))


def test_gaps_are_refused_or_counted(data):
    data.loc[4, "x"] = np.nan
    with pytest.raises(bv.DataError, match="'x' is missing in row 4; pass missing='drop'"):
        LinearRegression().fit(data[["x"]], data.y)
    model = LinearRegression(missing="drop").fit(data[["x"]], data.y)
    assert "299 rows used; 1 left out for gaps in 'x'" in model.summary()
    assert np.isnan(model.predict(data)).nonzero()[0].tolist() == [4]


def test_scikit_learns_conventions(data):
    x = data[["x", "year"]]
    assert (
        cross_val_score(make_pipeline(StandardScaler(), LinearRegression()), x, data.y, cv=2).min()
        > 0.2
    )
    assert cross_val_score(LogisticRegression(), x, data.won, cv=2, scoring="roc_auc").min() > 0.7
    model = clone(LinearRegression().set_params(errors="hc0"))
    assert repr(model) == "LinearRegression(errors='hc0')"
    with pytest.raises(bv.models.NotFitted, match="call fit first"):
        model.predict(x)
    with pytest.raises(bv.ModelError, match="Did you mean 'errors'"):
        model.set_params(error="hc1")
    expected = model.fit(x, data.y).predict(x)
    for same in (x.to_numpy(), x[["year", "x"]], pl.from_pandas(data)):
        np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict(same), expected)
    with pytest.raises(bv.DataError, match="X has 1 features"):
        model.predict(x.to_numpy()[:, :1])
    with pytest.raises(bv.DataError, match="in row 1, 'd' is not a state of 'kind'"):
        model.fit(data[["kind"]], data.y).predict({"kind": ["a", "d"]})


def test_a_feature_called_y_does_not_hide_the_outcomes_gaps():
    cells = np.random.default_rng(0).normal(size=(30, 3))
    cells[0, 2] = cells[1, 1] = np.nan
    features = {"x": cells[:, 0], "y": cells[:, 1]}
    model = bv.models.LinearRegression(missing="drop").fit(features, cells[:, 2])
    expected = np.linalg.lstsq(np.c_[cells[2:, :2], np.ones(28)], cells[2:, 2])[0]
    assert model.coef_ == pytest.approx(expected[:2])


@pytest.mark.parametrize("name", ["y", "sample_weight"])
def test_a_feature_named_like_another_role_keeps_its_gaps(name):
    x, y = np.random.default_rng(0).normal(size=(2, 30))
    x[0] = y[1] = np.nan
    model = LinearRegression(missing="drop").fit({name: x}, y, np.ones(30))
    assert model.rows_ == 28
    assert model.coef_[0] == pytest.approx(np.polyfit(x[2:], y[2:], 1)[0])


@pytest.mark.parametrize("form", [lambda x: x, list], ids=["array", "rows"])
@pytest.mark.parametrize("kind", [int, float])
def test_a_masked_cell_is_a_gap(kind, form):
    x = np.arange(50).astype(kind)
    X = form(np.ma.masked_equal(np.where(x == 7, -9999, x)[:, None], -9999))
    assert bv.models.LinearRegression(missing="drop").fit(X, x).coef_ == pytest.approx([1])
    with pytest.raises(bv.DataError, match="missing"):
        bv.models.LinearRegression().fit(X, x)
