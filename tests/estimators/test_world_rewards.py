"""MCSL and YCSL with rewards, as estimators: input, saving and resuming."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import gymnasium
import numpy as np
import pandas as pd
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple
from gymnasium.wrappers import TransformAction, TransformObservation, TransformReward
from sklearn.exceptions import NotFittedError
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import neurolcs
from neurolcs import MCSL, YCSL, Maze
from neurolcs.envs.walk import Walk
from neurolcs.tracking.tracker import read_metrics

MAZE = Maze.named("maze4")
BEFORE, ACTIONS, AFTER = MOVES = MAZE.transitions()
ENDS = MAZE.layout.ends[MAZE.layout.successors[MAZE.starts].ravel()]
NESTED = Dict(
    place=Tuple([Discrete(4, start=1), Discrete(4)]), extra=Dict(bits=MultiBinary(2), n=Discrete(2))
)


def nested_lake(space=NESTED):
    def observe(state):
        extra = {"bits": np.int8([state % 2, 1]), "n": 0}
        return {"place": (state // 4 + 1, state % 4), "extra": extra}

    return TransformObservation(gymnasium.make("FrozenLake-v1", is_slippery=False), observe, space)


@pytest.fixture(scope="module")
def fitted():
    return YCSL(exploration="directed", random_state=0).fit(MAZE, 600)


def saved_bytes(model, folder):
    model.save(folder / "model.safetensors")
    return (folder / "model.safetensors").read_bytes()


@pytest.mark.parametrize("system", [MCSL, YCSL])
def test_rewards_change_nothing_in_the_rules_that_anticipate_observations(system):
    with_, without = (system(learn_rewards=on, random_state=0) for on in (True, False))
    assert with_.fit(MAZE, 1500).describe_rules().equals(without.fit(MAZE, 1500).describe_rules())


@pytest.mark.parametrize(
    "train",
    [
        lambda: MCSL(learn_rewards=False).fit(MAZE, 50),
        lambda: MCSL.paper(n_rules=50).fit(MAZE, 50),
        lambda: YCSL(exploration="paper").fit(MAZE, 50),
        lambda: YCSL().partial_fit(*MOVES),
    ],
)
def test_a_model_without_rewards_says_so_and_can_learn_them_later(train, tmp_path):
    train().save(tmp_path / "model")
    model = neurolcs.load(tmp_path / "model")
    for ask in (model.act, model.action_values):
        with pytest.raises(ValueError, match="learnt without rewards"):
            ask(BEFORE)
    model.set_params(exploration="directed", learn_rewards=True).explore(MAZE, 800)
    assert model.act(MAZE.observe((2, 6))) == MAZE.action_names.index("N")


def test_act_takes_one_observation_or_several(fitted):
    actions = fitted.act(BEFORE)
    assert [fitted.act(row) for row in BEFORE] == actions.tolist()
    assert type(fitted.act(BEFORE[0].tolist())) is int
    assert torch.equal(fitted.act(torch.tensor(BEFORE).float()), torch.tensor(actions))
    assert np.array_equal(fitted.action_values(BEFORE).argmax(1), actions)
    assert fitted.action_values(BEFORE[0]).shape == (8,)
    assert fitted.act([]).shape == fitted.act(BEFORE[:0]).shape == (0,)


def test_actions_are_numbered_as_the_environment_numbers_them():
    env = TransformAction(Maze.named("maze4"), lambda action: action + 3, Discrete(8, start=-3))
    model = YCSL(exploration="directed", random_state=0).fit(env, 600)
    assert model.act(MAZE.observe((2, 6))) == -3
    assert model.predict_reward([MAZE.observe((2, 6))], [-3])[0] == [1000]
    assert model.describe_reward_rules().action.min() == -3


def test_answers_for_unseen_observations_depend_on_no_order_and_no_thread(fitted):
    unseen = np.random.default_rng(0).integers(2, size=(200, 16))
    expected = pickle.loads(pickle.dumps(fitted)).action_values(unseen[::-1])[::-1]
    with ThreadPoolExecutor(4) as threads:
        assert np.array_equal(list(threads.map(fitted.action_values, unseen)), expected)


def test_tuples_and_dicts_go_in_and_come_out_in_each_usual_form(tmp_path):
    env = nested_lake()
    YCSL(exploration="directed", random_state=0).fit(env, 300).save(tmp_path / "model")
    model = neurolcs.load(tmp_path / "model")
    start, by_goal, goal = (env.observation(state) for state in (0, 14, 15))
    extra = {"bits": np.array([[0, 1], [0, 1]]), "n": np.zeros(2, int)}
    batch = {"extra": extra, "place": (np.array([1, 4]), torch.tensor([0, 2]))}
    assert model.act(by_goal) == 2
    assert model.act([start, by_goal]).tolist() == model.act(batch).tolist()
    np.testing.assert_equal(model.predict([by_goal], [2]), [goal])
    np.testing.assert_equal(model.predict(batch, [2, 2])["place"], ([1, 4], [1, 3]))
    assert len(model.plan(start, goal)) == 6
    assert model.score(env) > 0.99


def test_a_tuple_of_numbers_is_also_a_row():
    cards = gymnasium.make("Blackjack-v1")
    model, hands = MCSL(random_state=0).fit(cards, 3000), [(21, 5, 0), (10, 10, 0), (20, 9, 0)]
    for form in (hands, tuple(hands), np.array(hands), tuple(np.array(hands).T)):
        assert model.act(form).tolist() == [0, 1, 0]
    assert model.act(hands[1]) == 1
    assert model.predict(hands[:1], [0]) == hands[:1]
    keyed = Dict(total=Discrete(32), shown=Discrete(11))
    env = TransformObservation(cards, lambda hand: {"total": hand[0], "shown": hand[1]}, keyed)
    frame = pd.DataFrame({"total": [21, 10], "shown": [5, 10]})
    assert MCSL(random_state=0).fit(env, 3000).act(frame).tolist() == [0, 1]


@pytest.mark.parametrize(
    ("observation", "message"),
    [
        ({"place": (1, 0)}, "'extra' is missing"),
        ({"place": (1,), "extra": {"bits": [0, 1], "n": 0}}, "must have 2 parts"),
        ({"place": 1, "extra": {"bits": [0, 1], "n": 0}}, "structure of the observation space"),
        ({"place": (1, 0), "extra": {"bits": [0], "n": 0}}, "must have the shapes"),
        ({"place": (0, 0), "extra": {"bits": [0, 1], "n": 0}}, "from 1 to 4"),
    ],
)
def test_a_wrong_structure_is_named(observation, message):
    with pytest.raises(ValueError, match=message):
        YCSL().fit(nested_lake(), 20).act(observation)


def test_a_continuous_part_is_refused():
    with pytest.raises(ValueError, match="Box is continuous"):
        YCSL().fit(nested_lake(Dict(a=MultiDiscrete([2]), b=Box(0, 1))))


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda m: m.partial_fit(*MOVES, rewards=ENDS[1:]), r"rewards must have shape \(208,\)"),
        (lambda m: m.partial_fit(*MOVES, rewards=ENDS * np.inf), "row 0 has nan"),
        (lambda m: m.partial_fit(*MOVES, rewards=["a"] * 208), "rewards must be numbers"),
        (lambda m: m.partial_fit(*MOVES, terminated=ENDS), "together with rewards"),
        (lambda m: m.partial_fit(*MOVES, rewards=ENDS, terminated=ACTIONS), "row 2 has 2"),
        (lambda m: m.act(BEFORE[:, 1:]), r"shape \(n, 16\)"),
        (lambda m: m.predict_reward(BEFORE, ACTIONS + 1), "from 0 to 7"),
    ],
)
@pytest.mark.filterwarnings("ignore:invalid value")
def test_bad_input_is_named_and_loses_nothing(fitted, mistake, message, tmp_path):
    before = saved_bytes(fitted, tmp_path)
    with pytest.raises(ValueError, match=message):
        mistake(fitted)
    assert saved_bytes(fitted, tmp_path) == before


def test_misuse_is_named():
    with pytest.raises(ValueError, match="discount must be"):
        YCSL(discount=1).fit(MAZE)
    with pytest.raises(ValueError, match="needs learn_rewards=True"):
        YCSL(exploration="directed", learn_rewards=False).fit(MAZE)
    with pytest.raises(ValueError, match="learn_rewards is False"):
        YCSL.paper().partial_fit(*MOVES, rewards=ENDS)
    with pytest.raises(ValueError, match="other settings"):
        YCSL().fit(MAZE, 10).set_params(discount=0.5).resume(MAZE)
    with pytest.raises(NotFittedError):
        YCSL().act(BEFORE)


@pytest.mark.parametrize("reward", [None, np.nan, np.zeros(2), 1e40])
def test_an_environments_unusable_reward_is_named_unless_rewards_are_not_learnt(reward):
    env = TransformReward(Maze.named("maze4"), lambda _: reward)
    with pytest.raises(ValueError, match="learn_rewards=False"):
        YCSL().fit(env, 10)
    assert YCSL(learn_rewards=False).fit(env, 10).n_steps_ == 10


def test_how_a_log_is_cut_into_batches_changes_nothing_and_actions_may_come_late(tmp_path):
    walk = Walk(0)
    walk.enter(Maze.named("maze4"), with_rewards=True)
    walk.advance(700)
    columns = walk.collect()

    def learn(model, *columns):
        return model.partial_fit(*columns[:3], rewards=columns[3], terminated=columns[4])

    whole, pieces = learn(YCSL(random_state=0), *columns), YCSL(random_state=0)
    for piece in np.split(np.arange(700), [50, 51, 333]):
        learn(pieces, *(column[piece] for column in columns)).act(BEFORE)
    assert saved_bytes(pieces, tmp_path) == saved_bytes(whole, tmp_path)
    assert learn(pieces, BEFORE[:1], [11], AFTER[:1], [5000], [True]).act(BEFORE[0]) == 11


@pytest.mark.parametrize(
    "make_env", [lambda: Maze.named("maze5"), lambda: gymnasium.make("Blackjack-v1"), nested_lake]
)
def test_a_directed_fit_resumes_bit_for_bit_and_watching_it_changes_nothing(make_env, tmp_path):
    model = YCSL(exploration="directed", random_state=0, log_dir=tmp_path, log_every=97)
    env, checkpoints, copies = make_env(), [], []
    observation = make_env().reset()[0]

    def checkpoint(progress):
        checkpoints.append(tmp_path / f"{progress.step}.safetensors")
        model.save(checkpoints[-1])
        copies.append(pickle.dumps(model))
        model.act(observation)

    expected = saved_bytes(model.fit(env, 500, callback=checkpoint), tmp_path)
    log = read_metrics(tmp_path)
    assert {"episode_return", "episode_length"} < set(
        EventAccumulator(str(tmp_path)).Reload().Tags()["scalars"]
    )
    for path in checkpoints[1::3]:
        resumed = neurolcs.load(path).set_params(log_dir=tmp_path).resume(make_env())
        assert saved_bytes(resumed, tmp_path) == expected
        assert read_metrics(tmp_path) == log
    assert saved_bytes(pickle.loads(copies[1]).resume(make_env()), tmp_path) == expected
    quiet = YCSL(exploration="directed", random_state=0).fit(make_env(), 500)
    assert quiet.describe_rules().equals(model.describe_rules())


def test_the_logged_return_is_the_mean_of_the_episodes_since_the_last_log(tmp_path):
    env = gymnasium.wrappers.RecordEpisodeStatistics(gymnasium.make("Taxi-v4"))
    MCSL(random_state=0, log_dir=tmp_path, log_every=600).fit(env, 1200)
    assert list(env.length_queue) == [200] * 6
    logged = [record["episode_return"] for record in read_metrics(tmp_path)]
    assert logged == pytest.approx(np.reshape(env.return_queue, (2, 3)).mean(1))


def test_act_follows_compaction_and_further_learning(fitted):
    model = pickle.loads(pickle.dumps(fitted))
    unseen = np.random.default_rng(0).integers(2, size=(50, 16))
    before = model.act(BEFORE)
    fresh = pickle.loads(pickle.dumps(model.compact()))
    assert np.array_equal(model.action_values(unseen), fresh.action_values(unseen))
    assert np.array_equal(model.act(BEFORE), before)
