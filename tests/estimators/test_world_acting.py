"""MCSL and YCSL learning from rewards: the policies that they find."""

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Discrete, MultiBinary, MultiDiscrete

from neurolcs import MCSL, YCSL, Maze
from neurolcs.envs.walk import Walk
from neurolcs.tracking.tracker import read_metrics

MOVES = np.array([(0, 1), (1, 0), (0, -1), (-1, 0)])


class World(gymnasium.Env):
    """From `start(rng)`, by `move(state, action, rng)`, which gives state, reward and end."""

    def __init__(self, space, n_actions, start, move, limit=100):
        self.observation_space, self.action_space = space, Discrete(n_actions)
        self.start, self.move, self.limit = start, move, limit

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.state, self.age = self.start(self.np_random), 0
        return self.state, {}

    def step(self, action):
        self.state, reward, ended = self.move(self.state, action, self.np_random)
        self.age += 1
        return self.state, reward, ended, self.age == self.limit, {}


class ExtraBits(gymnasium.Wrapper):
    def __init__(self, maze, noisy):
        super().__init__(maze)
        self.observation_space, self.noisy = MultiBinary(16 + 24), noisy

    def reset(self, **options):
        observation, info = self.env.reset(**options)
        self.bits = self.np_random.integers(2, size=24)
        return np.r_[observation, self.bits], info

    def step(self, action):
        observation, *rest = self.env.step(action)
        self.bits = self.np_random.integers(2, size=24) if self.noisy else self.bits
        return np.r_[observation, self.bits], *rest


def grid(size, prizes, slip=0.0, noise=0.0):
    """Each step costs 1, and a prize ends the episode."""

    def move(cell, action, rng):
        action = rng.integers(4) if rng.random() < slip else action
        cell = np.clip(cell + MOVES[action], 0, size - 1)
        return cell, prizes.get(tuple(cell), -1.0) + noise * rng.normal(), tuple(cell) in prizes

    return World(MultiDiscrete([size, size]), 4, lambda rng: np.zeros(2, int), move)


def directed(env, n_steps, system=YCSL, **parameters):
    return system(exploration="directed", random_state=0, **parameters).fit(env, n_steps)


def episode(model, env, **reset):
    observation, rewards, over = env.reset(**reset)[0], [], False
    while not over:
        observation, reward, *ends, _ = env.step(model.act(observation))
        rewards.append(reward)
        over = any(ends)
    return rewards


def mean_return(model, env, n_episodes=50):
    return np.mean([sum(episode(model, env, seed=10**6 + i)) for i in range(n_episodes)])


def extra_steps(model, env):
    """How much longer than the shortest its paths to a maze's food are, in all."""
    maze = env.unwrapped
    fewest = np.where(maze.layout.food, 0, np.inf)
    for _ in fewest:
        fewest = np.minimum(fewest, 1 + fewest[maze.layout.successors].min(1))
    taken = [len(episode(model, env, options={"start": cell})) for cell in maze.cells]
    return sum(taken) - fewest[maze.starts].sum()


def taxi_fields():
    taxi = gymnasium.make("Taxi-v4")
    fields, space = taxi.unwrapped.decode, MultiDiscrete([5, 5, 5, 4])
    return gymnasium.wrappers.TransformObservation(taxi, lambda s: np.array([*fields(s)]), space)


@pytest.mark.parametrize("system", [MCSL, YCSL])
def test_directed_exploration_finds_every_shortest_path_and_then_takes_them(system, tmp_path):
    maze = Maze.named("maze4")
    model = directed(maze, 2000, system, log_dir=tmp_path, log_every=500)
    assert extra_steps(model, maze) == 0
    first, *_, last = read_metrics(tmp_path)
    assert last["episode_return"] == 1000 > first["episode_return"]
    assert last["episode_length"] < 4  # the shortest paths average 3.5
    assert extra_steps(system(random_state=0).fit(maze, 400), maze) > 0
    assert extra_steps(directed(maze, 400, system), maze) == 0


def test_costs_count_so_the_cliff_is_avoided_and_values_are_exact():
    cliff = gymnasium.make("CliffWalking-v1", max_episode_steps=200)
    model = directed(cliff, 600, discount=0.9)
    assert episode(model, cliff) == [-1] * 13
    best = -(1 - 0.9**13) / (1 - 0.9)
    assert model.action_values(36)[:2] == pytest.approx([best, -100 + 0.9 * best])
    rewards, ends = model.predict_reward([36, 35], [1, 2])
    assert (rewards.tolist(), ends.tolist()) == ([-100, -1], [0, 1])


def test_slippery_ice_is_crossed_by_the_odds_and_not_by_the_likeliest_outcome():
    lake = gymnasium.make("FrozenLake-v1")
    model = YCSL(exploration="directed", random_state=0).fit(lake, 12_000)
    assert model.act([0, 4, 8, 9, 10, 13, 14]).tolist() == [0, 0, 3, 1, 0, 2, 1]
    assert model.predict_reward([14], [1])[0] == pytest.approx(1 / 3, abs=0.08)


def test_the_discount_decides_between_a_near_prize_and_a_far_one_without_learning_again():
    world = grid(8, {(0, 2): 1.0, (7, 7): 100.0})
    model = directed(world, 1000)
    assert sum(episode(model, world)) == 87
    assert episode(model.set_params(discount=0.5), world) == [-1, 1]


def test_rules_act_well_in_states_that_were_never_seen():
    env, toy = taxi_fields(), gymnasium.make("Taxi-v4").unwrapped
    rows = [
        ([*toy.decode(state)], action, [*toy.decode(following)], reward, ended)
        for state, moves in toy.P.items()
        for action, [(_, following, reward, ended)] in moves.items()
        if [*toy.decode(state)][2:] != [1, 2]  # never this passenger with this destination
    ]
    order = np.random.default_rng(0).permutation(len(rows))
    *moves, rewards, ended = (np.array(column)[order] for column in zip(*rows, strict=True))
    model = YCSL(random_state=0).partial_fit(*moves, rewards=rewards, terminated=ended, env=env)
    assert model.act([[0, 4, 1, 2], [0, 3, 1, 2]]).tolist() == [4, 2]  # pick up; go east
    assert model.predict_reward([[2, 2, 1, 2]] * 2, [0, 5])[0].tolist() == [-1, -10]
    rules = model.describe_reward_rules().query("misses == 0")
    assert set(rules[rules.terminated].reward) == {20}
    assert rules.query("action == 0").condition.tolist() == ["#" * 19]  # every move costs 1


def test_taxi_is_solved_before_most_of_its_moves_were_tried():
    assert mean_return(directed(taxi_fields(), 2000), taxi_fields()) > 0


def test_evolved_rules_find_a_reward_that_no_single_bit_gives_away():
    def move(bits, action, rng):
        return bits, float(action == bits[3 + bits[:3] @ [4, 2, 1]]), True

    multiplexer = World(MultiBinary(14), 2, lambda rng: rng.integers(2, size=14), move)
    model = YCSL(random_state=0).fit(multiplexer, 3000)  # a tenth of the cases
    assert mean_return(model, multiplexer, 300) > 0.98


@pytest.mark.parametrize("noisy", [False, True])
def test_bits_that_make_no_difference_are_ignored(noisy):
    env = ExtraBits(Maze.named("maze4"), noisy)
    model = directed(env, 800)
    assert model.ignored_fields_ == list(range(16, 40))
    assert extra_steps(model, env) == 0


@pytest.mark.parametrize(("n_cues", "mistakes"), [(12, 0.0), (3, 0.1)])
def test_fixed_fields_that_only_matter_together_are_attended_to(n_cues, mistakes):
    def move(state, action, rng):
        if state[0] < 2:
            return np.array([state[0] + action, *state[1:]]), 0.0, False
        return state, float((action == state[1] ^ state[2]) != (rng.random() < mistakes)), True

    def start(rng):
        return np.array([0, *rng.integers(2, size=n_cues)])

    model = directed(World(MultiDiscrete([3] + [2] * n_cues), 2, start, move), 3000)
    cues = np.random.default_rng(0).integers(2, size=(50, n_cues))
    assert np.array_equal(model.act(np.c_[[2] * 50, cues]), cues[:, 0] ^ cues[:, 1])


def test_noisy_rewards_show_which_fields_matter():
    def move(bits, action, rng):
        return bits, float(action == bits[0] + bits[5]) + 0.5 * rng.normal(), True

    bandit = World(MultiBinary(20), 3, lambda rng: rng.integers(2, size=20), move)
    model, cases = YCSL(random_state=0).fit(bandit, 1500), np.eye(20, dtype=int)
    assert model.ignored_fields_ == [bit for bit in range(20) if bit not in (0, 5)]
    assert np.array_equal(model.act(cases), cases[:, 0] + cases[:, 5])


def test_blackjack_pools_the_draws_whatever_the_dealer_shows():
    model = YCSL(random_state=0).fit(gymnasium.make("Blackjack-v1"), 12_000)
    hands = [(total, shown, 0) for total in (8, 11, 19, 20) for shown in range(1, 11)]
    assert model.act(hands).tolist() == [1] * 20 + [0] * 20
    busts = model.predict_reward([(16, shown, 0) for shown in range(1, 11)], [1] * 10)[1]
    assert np.median(np.abs(busts - 8 / 13)) < 0.05  # each alone has about 25 visits
    pools = model.describe_chance_rules()
    assert pools.groupby("pool").probability.sum().to_numpy() == pytest.approx(1)
    assert pools.groupby("pool").size().max() == 10  # one for each value of a card


def test_an_exception_is_kept_out_of_a_pool():
    rng = np.random.default_rng(0)
    cues = rng.integers(2, size=(4000, 4))
    rewards = rng.random(4000) < np.where((cues == [1, 0, 1, 0]).all(1), 0.9, 0.3)
    model = YCSL(random_state=0).partial_fit(
        cues, [0] * 4000, cues, rewards=rewards, terminated=[True] * 4000
    )
    expected = model.predict_reward([[1, 0, 1, 0], [1, 0, 1, 1], [0, 0, 0, 0]], [0] * 3)[0]
    assert expected == pytest.approx([0.9, 0.3, 0.3], abs=0.07)


@pytest.mark.parametrize(("exploration", "n_steps"), [("directed", 1500), ("walk", 6000)])
def test_the_policy_recovers_when_the_food_moves_and_when_it_moves_back(exploration, n_steps):
    old = Maze.named("maze4")
    new = Maze.from_text(str(old).replace("F", "*").replace("O****O*O", "OF***O*O"))
    model = YCSL(exploration=exploration, random_state=0).fit(old, 5000)
    assert extra_steps(model, old) == 0 < extra_steps(model, new)
    assert extra_steps(model.explore(new, n_steps), new) == 0
    assert extra_steps(model.explore(old, n_steps), old) == 0


def test_a_prize_that_moves_is_found_through_slips_and_noise():
    old, new = (grid(5, {cell: 10.0}, slip=0.2, noise=0.5) for cell in [(4, 4), (0, 4)])
    model = directed(old, 4000)
    assert mean_return(model, old) > 0 and model._agent.era == 0  # chance is not taken for change
    assert mean_return(model.explore(new, 2000), new) > 5


def test_rewards_that_never_repeat_are_averaged_and_not_forgotten():
    rng = np.random.default_rng(0)
    states = np.r_[[[1]] * 100, [[0]] * 3000]
    rewards = 5 * states[:, 0] + rng.normal(size=3100)
    model = YCSL(memory_size=50).partial_fit(states, [0] * 3100, states, rewards=rewards)
    means = [rewards[100:].mean(), rewards[:100].mean()]
    assert model.predict_reward([[0], [1]], [0, 0])[0] == pytest.approx(means)


def test_an_action_that_was_never_logged_is_not_preferred_to_the_best_that_was():
    here = np.zeros((3, 1), int)
    model = MCSL().partial_fit(here, [0, 2, 3], here, rewards=[-9, -5, -7], terminated=[1, 1, 1])
    assert model.act(here[0]) == 2
    assert np.isnan(model.predict_reward(here[:1], [1])).all()


def test_an_action_with_no_evidence_loses_even_to_a_poor_one():
    chain = np.eye(4, dtype=int)
    model = YCSL().partial_fit(
        chain[:3], [1] * 3, chain[1:], rewards=[10, 0, -1], terminated=[0, 0, 1]
    )
    assert model.act(chain[:3]).tolist() == [1, 1, 1]
    assert model.action_values(chain[0]).tolist() == [-np.inf, pytest.approx(10 - 0.999**2)]


def one_step_log(cues, actions, rewards):
    ends = np.ones(len(cues), bool)
    return YCSL(random_state=0).partial_fit(cues, actions, cues, rewards=rewards, terminated=ends)


@pytest.mark.parametrize("noise", [0, 0.5])
def test_a_rare_large_reward_hides_no_difference_between_the_ordinary_ones(noise):
    rng = np.random.default_rng(0)
    cues = rng.integers(2, size=(6000, 3))
    rewards = np.where(rng.random(6000) < 0.1, -100, 5 + 10 * cues[:, 0])
    model = one_step_log(cues, [0] * 6000, rewards + noise * rng.normal(size=6000))
    assert model.action_values([[0, 0, 0], [1, 0, 0]])[:, 0] == pytest.approx([-5.5, 3.5], abs=2)


def test_a_table_that_is_given_once_is_not_taken_for_noise():
    cues, rewards = np.indices((2,) * 4).reshape(4, -1).T, np.random.default_rng(0).random((16, 3))
    model = one_step_log(cues.repeat(3, 0), np.tile([0, 1, 2], 16), rewards.ravel())
    assert model.action_values(cues) == pytest.approx(rewards)


def learn_log(env, steps):
    *moves, rewards, ends = steps
    return YCSL(random_state=0).partial_fit(*moves, rewards=rewards, terminated=ends, env=env)


def logged(env, n_steps):
    walk = Walk(0)
    walk.enter(env, with_rewards=True)
    walk.advance(n_steps)
    return walk.collect()


def test_sorting_a_log_changes_no_odds():
    lake = gymnasium.make("FrozenLake-v1")
    log = logged(lake, 8000)
    order = np.lexsort((log.after, log.actions, log.before))
    models = learn_log(lake, log), learn_log(lake, [column[order] for column in log])
    as_walked, as_sorted = (model.action_values(np.unique(log.before)) for model in models)
    assert as_sorted == pytest.approx(as_walked, abs=1e-3)


def test_a_change_is_noticed_within_a_trajectory_and_between_shuffled_logs():
    old, new = (grid(4, {cell: 10.0}) for cell in [(3, 3), (0, 3)])
    logs = logged(old, 6000), logged(new, 3000)
    assert episode(learn_log(new, map(np.concatenate, zip(*logs, strict=True))), new) == [
        -1,
        -1,
        10,
    ]
    model = YCSL(random_state=0)
    for log in logs:
        order = np.random.default_rng(0).permutation(len(log.actions))
        *moves, rewards, ends = (column[order] for column in log)
        model.partial_fit(*moves, rewards=rewards, terminated=ends, env=new)
    assert episode(model, new) == [-1, -1, 10]


@pytest.mark.parametrize("n_bits", [32, 300])
def test_one_bit_that_matters_is_found_among_noise(n_bits):
    def draw(rng):
        return rng.integers(2, size=n_bits)

    def move(bits, action, rng):
        return draw(rng), float(action == bits[-1]), False

    model = YCSL(random_state=0).fit(World(MultiBinary(n_bits), 2, draw, move), 10 * n_bits)
    cases = np.random.default_rng(1).integers(2, size=(100, n_bits))
    assert np.mean(model.act(cases) == cases[:, -1]) > 0.97


def test_a_huge_penalty_does_not_blur_a_small_prize(tmp_path):
    directed(grid(4, {(3, 3): 1.0, (0, 3): -1e7}), 3000, log_dir=tmp_path, log_every=500)
    assert read_metrics(tmp_path)[-1]["episode_length"] < 6.3  # the shortest path has 6 steps
