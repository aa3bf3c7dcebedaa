import itertools
import pickle

import gymnasium
import numpy as np
import pytest
from scipy import optimize, special

import bayesuvius as bv
from bayesuvius.decision import MDP, actor_critic, q_learning, reinforce

METHODS = ["value_iteration", "policy_iteration", "policy_gradient"]
LEARNERS = [q_learning, reinforce, actor_critic]


def random_parts(seed, states=4, actions=3):
    rng = np.random.default_rng(seed)
    return rng.dirichlet(np.full(states, 0.3), (states, actions)), rng.normal(
        size=(states, actions)
    )


def grid_world(**options):
    """Russell and Norvig's 4 by 3 world, in which a move goes sideways one time in five."""
    cells = [(x, y) for x in range(4) for y in range(3) if (x, y) != (1, 1)]
    moves, transition = [(0, 1), (1, 0), (0, -1), (-1, 0)], np.zeros((11, 4, 11))
    for (x, y), action, (turn, chance) in itertools.product(
        cells, range(4), [(0, 0.8), (1, 0.1), (3, 0.1)]
    ):
        dx, dy = moves[(action + turn) % 4]
        target = (x + dx, y + dy) if (x + dx, y + dy) in cells else (x, y)
        transition[cells.index((x, y)), action, cells.index(target)] += chance
    reward = np.broadcast_to(
        [{(3, 2): 0.96, (3, 1): -1.04}.get(cell, -0.04) for cell in cells], transition.shape
    )
    labels = {"states": cells, "actions": ["up", "right", "down", "left"]}
    return MDP(transition, reward, initial=(0, 0), terminal=[(3, 2), (3, 1)], **labels, **options)


def lake(**options):
    return MDP.from_gymnasium(gymnasium.make("FrozenLake-v1"), **options)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("seed", range(3))
def test_the_solution_is_the_best_of_all_policies(method, seed):
    (transition, reward), states = random_parts(seed), np.arange(4)
    values = [
        np.linalg.solve(np.eye(4) - 0.95 * transition[states, policy], reward[states, policy])
        for policy in itertools.product(range(3), repeat=4)
    ]
    process = MDP(transition, reward, discount=0.95)
    solution = process.solve(method=method)
    np.testing.assert_allclose(
        [solution.values, process.evaluate(solution).values],
        [np.max(values, axis=0)] * 2,
        rtol=1e-8,
    )
    np.testing.assert_allclose(process.evaluate([0, 0, 0, 1]).values, values[1])


@pytest.mark.parametrize("method", METHODS)
def test_published_values(method):
    world = grid_world(discount=1 - 1e-7)
    solution = world.solve(method=method)
    assert solution.expected_return == pytest.approx(0.705, abs=5e-4)
    assert [solution.policy[world.states.index((x, 0))] for x in range(4)] == [
        "up",
        "left",
        "left",
        "left",
    ]
    assert lake(discount=0.99).solve(method=method).expected_return == pytest.approx(
        0.542, abs=5e-4
    )
    assert lake(horizon=100).solve(method=method).expected_return == pytest.approx(0.744, abs=5e-4)
    assert pickle.loads(pickle.dumps(world)) == world != grid_world(discount=0.9)


def test_an_episode_ends_where_gymnasium_says():
    cliff = MDP.from_gymnasium(gymnasium.make("CliffWalking-v1"), horizon=50)
    assert cliff.solve().expected_return == -13
    taxi = MDP.from_gymnasium(gymnasium.envs.toy_text.TaxiEnv(), horizon=200)
    assert taxi.solve().expected_return == pytest.approx(7.93, abs=0.005)


def test_a_finite_horizon_is_an_influence_diagram():
    process = MDP(*random_parts(0), discount=0.9, horizon=60)
    solution, expected = process.to_influence_diagram().solve(), process.solve()
    assert solution.expected_utility == pytest.approx(expected.expected_return)
    assert [
        solution.policy["action", t].choices.tolist() for t in range(60)
    ] == expected.policy.tolist()


@pytest.mark.parametrize(("horizon", "shape"), [(None, (4, 3)), (5, (4, 3)), (5, (5, 4, 3))])
def test_the_policy_gradient_equals_finite_differences(horizon, shape):
    process, logits = (
        MDP(*random_parts(1), discount=0.9, horizon=horizon),
        np.random.default_rng(0).normal(size=shape),
    )

    def worth(cells):
        return process.evaluate(special.softmax(cells.reshape(shape), axis=-1)).expected_return

    np.testing.assert_allclose(
        process.policy_gradient(logits).ravel(),
        optimize.approx_fprime(logits.ravel(), worth),
        atol=1e-5,
    )


@pytest.mark.parametrize("learn", LEARNERS)
@pytest.mark.parametrize(
    "make",
    [lambda: grid_world(discount=0.95), lambda: grid_world(horizon=8), lambda: lake(discount=0.99)],
)
def test_a_greedy_policy_is_within_two_percent_of_the_optimum(learn, make):
    process = make()
    assert (
        process.evaluate(learn(process)).expected_return >= 0.98 * process.solve().expected_return
    )


@pytest.mark.parametrize("learn", LEARNERS)
def test_learning_through_gymnasiums_interface(learn):
    environment = gymnasium.make("FrozenLake-v1", is_slippery=False)
    learned = learn(environment, discount=0.9, steps=20_000)
    assert MDP.from_gymnasium(environment, discount=0.9).evaluate(
        learned
    ).expected_return == pytest.approx(0.9**5)
    assert np.array_equal(
        *(learn(gymnasium.make("FrozenLake-v1"), steps=500).returns for _ in range(2))
    )


def test_an_environments_own_error_reaches_the_caller():
    class Broken(gymnasium.Wrapper):
        def step(self, action):
            raise OSError("unplugged")

    with pytest.raises(OSError, match="unplugged"):
        q_learning(Broken(gymnasium.make("FrozenLake-v1")))


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: MDP(*random_parts(0)), "may be infinite"),
        (lambda: MDP(*random_parts(0), discount=1.5), "from 0 to 1"),
        (lambda: MDP(random_parts(0)[0], [1, 2], discount=0.5), "reward has shape"),
        (lambda: grid_world(discount=0.5).evaluate(["north"] * 11), "'north' is not"),
        (lambda: grid_world(discount=0.5).to_influence_diagram(), "horizon"),
        (lambda: q_learning(gymnasium.make("CartPole-v1")), "Discrete"),
        (lambda: q_learning(grid_world(discount=0.5), episodes=3), "not 'episodes'"),
    ],
)
def test_bad_input_names_its_cause(make, cause):
    with pytest.raises(bv.Error, match=cause):
        make()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("penalty", [-1e12, -1e20])
def test_a_huge_penalty_only_forbids_its_action(method, penalty):
    rng = np.random.default_rng(0)
    transition, reward = rng.dirichlet(np.full(8, 0.2), (8, 4)), rng.random((8, 4))
    reward[:, 3] = penalty
    allowed = MDP(transition[:, :3], reward[:, :3], discount=0.95).solve()
    found = MDP(transition, reward, discount=0.95).solve(method=method)
    np.testing.assert_allclose(found.values, allowed.values, rtol=1e-8)


@pytest.mark.parametrize("method", METHODS)
def test_a_ruinous_state_does_not_blur_the_others_values(method):
    staying = np.repeat(np.eye(2)[:, None], 2, axis=1)
    found = MDP(staying, [[1, 0.99], [-1e9, -1e9]], discount=0.95).solve(method=method)
    assert found.values == pytest.approx([20, -2e10], rel=1e-7)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("method", METHODS)
def test_values_of_zero_settle(method):
    found = MDP([[[1], [1]]], [[-1, 0]], discount=0.9).solve(method=method)
    assert (found.policy.tolist(), found.expected_return) == ([1], 0)


@pytest.mark.parametrize(
    "listed",
    [
        {0: {0: [(1.0, 0, 1.0, True)], 1: [(1.0, 0, 5.0, True)]}},
        {0: {0: [(0.5, 1, 0.0, True), (0.5, 1, 0.0, False)]}, 1: {0: [(1.0, 0, 1.0, False)]}},
    ],
)
def test_a_state_that_is_not_quite_terminal_is_refused(listed):
    with pytest.raises(bv.ModelError, match="both end and go on"):
        MDP.from_gymnasium(type("Environment", (), {"P": listed}), discount=0.9)
