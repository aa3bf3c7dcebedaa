import io
import pickle

import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats

import bayesuvius as bv
from bayesuvius.scheduling import Activity, Project

PLAN = """Activity,Predecessors,Optimistic,Most likely,Pessimistic
A,-,2,4,6
B,,3,5,9
C,A,4,5,7
D, a ,4,6,10
E,"B, C",4,5,7
F,D,3,4,8
G,E,3,5,8
"""


def test_the_books_critical_path():
    # Table 40.1 of Bayesuvius, with a shorter way beside it.
    project = Project(
        {
            "activity": list("ADGJKLX"),
            "start": [1, 2, 5, 7, 8, 9, 2],
            "end": [2, 5, 7, 8, 9, 10, 7],
            "duration": [50, 60, 30, 40, 10, 30, 80],
            "variance": [2.56, 0.44, 1.78, 1.31, 0.64, 1.00, 9],
        }
    )
    assert (project.duration, project.variance) == pytest.approx((220, 7.73))
    chance = project.probability(225, method="normal")
    assert (chance, chance.diagnostics.least_slack) == pytest.approx((0.96394, 10), abs=1e-5)
    assert project.probability(225) == pytest.approx(chance, abs=2e-3)
    # X joins two events with no slack, and is still not critical.
    assert project.critical_paths() == [project.critical_path] == [tuple("ADGJKL")]
    assert project.events()[7] == (140, 140)
    assert project.schedule()["free_slack"].tolist() == [0] * 6 + [10]


@pytest.mark.parametrize("library", [pd, pl])
def test_three_estimates_as_people_type_them(library):
    project = Project(library.read_csv(io.StringIO(PLAN)))
    schedule = project.schedule()
    assert isinstance(schedule, library.DataFrame)
    assert (project.duration, project.critical_path) == (pytest.approx(19.5), tuple("ACEG"))
    assert project.variance == pytest.approx((16 + 9 + 9 + 25) / 36)
    assert list(schedule["slack"]) == pytest.approx([0, 23 / 6, 0, 14 / 3, 0, 14 / 3, 0])
    assert list(schedule["free_slack"]) == pytest.approx([0, 23 / 6, 0, 0, 0, 14 / 3, 0])
    assert pickle.loads(pickle.dumps(project)) == project == Project(project.activities)


def test_predecessors_as_lists_or_numbers():
    for before in [[], [1], [1, 2]], [None, 1, 2], ["", "1", "1 2"]:
        assert (
            Project(
                pd.DataFrame({"id": [1, 2, 3], "needs": before, "days": [1, 2, 4]}),
                predecessors="needs",
                duration="days",
            ).duration
            == 7
        )


@pytest.mark.parametrize("seed", range(10))
def test_against_all_paths(seed):
    rng = np.random.default_rng(seed)
    durations, links = rng.integers(4, size=9) / 10, np.triu(rng.random((9, 9)) < 0.3, 1)
    project = Project(
        [Activity(n, durations[n], after=np.flatnonzero(links[:, n]).tolist()) for n in range(9)]
    )
    graph, ends = nx.DiGraph(links), np.flatnonzero(~links.any(axis=1)).tolist()
    paths = [
        tuple(p)
        for n in np.flatnonzero(~links.any(axis=0)).tolist()
        for p in nx.all_simple_paths(graph, n, ends)
    ]
    lengths = {path: round(durations[list(path)].sum(), 9) for path in paths}
    assert set(project.critical_paths()) == {
        path for path in paths if lengths[path] == max(lengths.values())
    }
    slack = [
        max(lengths.values()) - max(lengths[path] for path in paths if n in path) for n in range(9)
    ]
    assert project.schedule()["slack"].tolist() == pytest.approx(slack)


def test_simulation_sees_the_paths_that_the_approximation_ignores():
    project = Project(
        [
            Activity("a", (1, 2, 9)),
            Activity("b", (1, 2, 9)),
            Activity("c", 2, variance=1e-9, after=["a", "b"]),
        ]
    )
    runs = project.simulate(seed=0)
    assert runs.probability(5) == pytest.approx(
        stats.beta(1.5, 4.5, 1, 8).cdf(3) ** 2, abs=4 * runs.standard_error(5)
    )
    assert project.probability(5, method="normal") == pytest.approx(0.5)
    assert runs.criticality == pytest.approx({"a": 0.5, "b": 0.5, "c": 1}, abs=0.01)
    assert runs.probability(runs.quantile(0.9)) == pytest.approx(0.9)


def test_the_gantt_chart_shows_names_as_text():
    ax = Project([Activity("$x^$", 2), Activity("b", 1), Activity("c", 3, after="$x^$")]).gantt()
    ax.figure.canvas.draw()
    assert [(bar.get_x(), bar.get_width()) for bar in ax.patches] == [
        (0, 2),
        (2, 3),
        (0, 1),
        (1, 4),
    ]


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: Activity("a", (3, 2, 4)), "optimistic <="),
        (lambda: Activity("a", -1), "not negative"),
        (lambda: Project([Activity("a", 1, after="b"), Activity("b", 1, after="a")]), "cycle"),
        (
            lambda: Project([Activity("pour", 1), Activity("b", 1, after="poor")]),
            "Did you mean 'pour'",
        ),
        (lambda: Project([Activity("a", 1), Activity("a", 2)]), "two activities"),
        (lambda: Project({"activity": ["a"], "duration": [1]}), "predecessors"),
        (
            lambda: Project({"activity": ["a"], "predecessors": [""], "duration": [None]}),
            "duration .* of 'a'",
        ),
    ],
)
def test_bad_input_names_its_cause(make, cause):
    with pytest.raises(bv.Error, match=cause):
        make()


@pytest.mark.parametrize("likely", [2, 2.01, 3.3, 4.5, 7])
@pytest.mark.parametrize("samples", [1000, 400_000])
def test_three_estimates_give_the_beta_distribution(likely, samples):
    runs = Project([Activity("a", (2, likely, 7))]).simulate(samples, seed=0)
    skew = (likely - 2) / 5
    levels = stats.beta(1 + 4 * skew, 5 - 4 * skew, 2, 5).cdf(runs.durations)
    assert stats.kstest(levels, "uniform").pvalue > 1e-3
    assert stats.chisquare(np.histogram(levels, samples // 100, (0, 1))[0]).pvalue > 1e-3


def test_a_calendars_dates_are_not_taken_for_events():
    dates = {"start": ["2024-01-01", "2024-01-06"], "end": ["2024-01-05", "2024-01-11"]}
    sheet = {"task": ["a", "b"], "needs": ["", "a"], "duration": [4, 6], **dates}
    with pytest.raises(bv.DataError, match=r"holds dates.*predecessors="):
        Project(sheet)
    assert Project(sheet, predecessors="needs").duration == 10


@pytest.mark.parametrize("deadline", [2, 3, 3.5, 5, 8.9, 11, 12])
def test_paths_that_tie_all_count(deadline):
    tied = [Activity(n, (1, 2, 9)) for n in range(5)]
    project = Project([*tied, Activity("wait", 1.5), Activity("c", 2, after=[*range(5), "wait"])])
    expected = stats.beta(1.5, 4.5, 3, 8).cdf(deadline) ** 5 * (deadline >= 3.5)
    assert project.probability(deadline) == pytest.approx(expected, abs=5e-6)


@pytest.mark.parametrize(("count", "mean"), [(1, 0.5), (3, 0.6), (4, 2), (200, 30)])
def test_a_chain_of_gamma_durations_has_a_gamma_length(count, mean):
    chain = [Activity(n, mean, variance=mean, after=range(n)[-2:]) for n in range(count)]
    for share in (0.1, 0.6, 0.999):
        deadline = stats.gamma(count * mean).ppf(share)
        assert Project(chain).probability(deadline) == pytest.approx(share, abs=5e-6)


@pytest.mark.parametrize("seed", range(12))
def test_the_integral_agrees_with_simulation(seed):
    rng, activities = np.random.default_rng(seed), []

    def nested(size, after):
        if size > 1:
            first = nested(part := rng.integers(1, size), after)
            in_series = rng.random() < 0.5
            return nested(size - part, first if in_series else after) + first
        three = np.sort(rng.choice(9, 3, replace=False))
        duration, variance = [(three, 0), (three[1], 0), (three[2], 2)][rng.integers(3)]
        activities.append(Activity(len(activities), duration, variance=variance, after=after))
        return [len(activities) - 1]

    nested(9, [])
    project = Project(activities[::-1])
    runs = project.simulate(seed=seed)
    for deadline in map(runs.quantile, (0.05, 0.5, 0.95)):
        error = 4 * runs.standard_error(deadline) + 1e-4
        assert project.probability(deadline) == pytest.approx(runs.probability(deadline), abs=error)


def test_a_chance_that_cannot_be_integrated_is_refused():
    crossed = Project(pd.read_csv(io.StringIO(PLAN)))
    with pytest.raises(bv.ModelError, match=r"paths cross.*simulate"):
        crossed.probability(20)
    assert (crossed.probability(12), crossed.probability(28)) == (0, 1)
    uneven = Project([Activity("a", (1, 2, 9)), Activity("b", 2, variance=1e-14, after="a")])
    with pytest.raises(bv.ModelError, match="too far apart"):
        uneven.probability(5)
