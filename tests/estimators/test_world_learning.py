"""What MCSL and YCSL learn, and what can be done with it."""

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Discrete, MultiDiscrete

from experiments.anticipation.worlds import distances, logged_walk, random_maze, taxi_split
from neurolcs import MCSL, YCSL, Maze


@pytest.fixture(params=[MCSL, YCSL])
def system(request):
    return request.param


class Dial(gymnasium.Env):
    """A dial that actions -1, 0 and 1 turn, among 70 bits of idle fields. It reuses its array."""

    observation_space, action_space = MultiDiscrete([7] + [9] * 7), Discrete(3, start=-1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.fields = self.np_random.integers(self.observation_space.nvec)
        return self.fields, {}

    def step(self, action):
        self.fields[0] = (self.fields[0] + action) % 7
        return self.fields, 0.0, False, self.np_random.random() < 0.2, {}


@pytest.mark.parametrize("name", ["woods14", "maze5", "random"])
def test_the_map_is_right_compacts_and_gives_shortest_plans(system, name):
    maze = random_maze(5, 9) if name == "random" else Maze.named(name)
    model = system(random_state=0).fit(maze, 10_000)
    assert model.score(maze) == 1
    assert model.ambiguous_transitions().empty
    n_moves = (maze.transitions()[0] != maze.transitions()[2]).any(1).sum()
    assert model.compact().n_rules_ <= n_moves + 8  # and one rule for each direction's trees
    assert model.score(maze) == 1
    for cell, distance in zip(maze.cells, distances(maze), strict=True):
        path = model.plan(maze.reset(options={"start": cell})[0], maze.goal)
        assert [maze.step(action)[2] for action in path] == [False] * int(distance - 1) + [True]


def test_the_papers_systems_learn_woods10_and_figure_8a_collapses():
    maze = Maze.named("woods10")
    models = MCSL.paper(), YCSL.paper(), MCSL.paper("8a")
    scores = [model.set_params(random_state=0).fit(maze, 300_000).score(maze) for model in models]
    assert min(scores[:2]) > 0.9
    assert scores[2] < 0.4
    assert models[0].compact().score(maze) == scores[0]
    assert models[0].n_rules_ < 60


def test_no_plan_leads_through_a_wall_or_through_food(system):
    maze = Maze.from_text("OOOOOOOOO\nO**F*OO*O\nOO*OOO**O\nOOOOOOOOO")
    model = system(random_state=0).fit(maze, 5000)
    start = maze.observe((1, 1))
    assert model.score(maze) == 1
    assert model.plan(start, start) == []
    assert model.plan(start, maze.goal) == [2, 2]
    assert model.plan(start, maze.observe((1, 4))) is None
    assert model.plan(maze.observe((2, 6)), maze.goal) is None
    with pytest.raises(ValueError, match="raise max_states"):
        model.plan(start, maze.goal, max_states=1)


def test_the_rat_turns_left_after_exploring_without_reward(system):
    maze = Maze.named("tmaze")
    path = system(random_state=0).fit(maze, 1000).plan([0, 0, 0], maze.goal)
    assert [maze.action_names[a] for a in path] == ["Forwards", "Left", "Forwards", "Forwards"]


def test_unseen_taxi_transitions_are_predicted(system):
    train, test = taxi_split(0)
    model = system(random_state=0).partial_fit(*train)
    assert model.score(*test) >= 0.95
    assert model.compact().score(*test) >= 0.95


@pytest.mark.parametrize("exploration", ["walk", "paper"])
def test_an_environment_whose_states_never_repeat(system, exploration):
    model = system(random_state=0, exploration=exploration, memory_size=1500).fit(Dial(), 2000)
    assert model.score(Dial()) > 0.99
    assert model.predict([[6, 1, 2, 3, 4, 5, 6, 7]], [1]).tolist() == [[0, 1, 2, 3, 4, 5, 6, 7]]
    assert model.plan([0] + [8] * 7, [5] + [8] * 7) == [-1, -1]
    with pytest.warns(UserWarning, match="only the latest 1,500"):
        assert model.compact().n_rules_ <= 20


@pytest.mark.parametrize("mutation", ["fixed", "single"])
def test_the_map_recovers_when_a_wall_moves(system, mutation):
    before = Maze.named("maze5")
    after = Maze.from_text(str(before).replace("O***OO**O", "O**OO***O"))
    model = system(random_state=0, mutation=mutation).fit(before, 30_000)
    assert model.score(after) < 0.95
    assert model.explore(after, 15_000).score(after) == 1
    assert model.ambiguous_transitions().empty


def test_aliased_cells_are_reported(system):
    maze = Maze.named("woods101")
    model = system(random_state=0).fit(maze, 10_000)
    table = model.ambiguous_transitions()
    assert model.score(maze) == 0.9375  # the most that any map can
    assert table.groupby(["observation", "action"]).size().tolist() == [2] * 5


def test_a_slippery_lake_gets_its_likeliest_outcomes(system):
    lake = gymnasium.make("FrozenLake-v1", success_rate=0.6)
    model = system(random_state=0).fit(lake, 20_000)
    assert model.predict([0, 0, 1, 4], [2, 1, 2, 1]).tolist() == [1, 4, 2, 8]
    table = model.ambiguous_transitions().query("observation == 0 and action == 2")
    assert table.next_observation.iloc[0] == 1
    assert table.probability.tolist() == pytest.approx([0.6, 0.2, 0.2], abs=0.05)


def test_transitions_can_arrive_one_at_a_time_with_ever_higher_actions(system):
    maze = Maze.named("woods14")
    model = system(random_state=0, mutation="genes")
    for row in zip(*maze.transitions(), strict=True):
        model.partial_fit(*([part] for part in row))
    assert model.score(maze) == 1
    assert model.rules_.log_rates.shape[1] == 16 + 3 + 16


def test_the_ga_and_subsumption_find_broader_rules(system):
    walk = logged_walk(Maze.named("maze5"), 3000, seed=0)[:3]
    evolved, covered = (
        system(random_state=0, evolve=evolve).partial_fit(*walk).rules_ for evolve in (True, False)
    )
    assert evolved.hits.float().mean() > covered.hits.float().mean()
    assert len(system(random_state=0, subsumption=False).partial_fit(*walk).rules_) > 2 * len(
        evolved
    )


def test_predict_reads_the_rules_only(system):
    maze = Maze.named("maze4")
    model = system(random_state=0).fit(maze, 5000)
    for table in model._learner.memory:
        table[...] = np.zeros((), table.dtype)
    assert model.score(maze) == 1
    model._learner.rules.genes[: len(model.rules_), 1] = 0
    assert np.array_equal(model.predict(*maze.transitions()[:2]), maze.transitions()[0])
