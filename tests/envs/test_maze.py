import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from hypothesis import given, settings
from hypothesis import strategies as st

from experiments.anticipation.worlds import distances
from neurolcs import Maze

ROWS = ["OOOOO", "O**FO", "O*O*O", "OOOOO"]


def ambiguous_moves(maze):
    observations, actions, outcomes = maze.transitions()
    same = (observations[:, None] == observations).all(2) & (actions[:, None] == actions)
    return int((same & (outcomes[:, None] != outcomes).any(2)).any(1).sum())


@pytest.mark.parametrize("name", Maze.NAMES)
@pytest.mark.filterwarnings("ignore:.*alternative render modes", "error")
def test_gymnasiums_checker_passes(name):
    with pytest.warns(UserWarning, match="not having a spec") as notes:
        check_env(Maze.named(name, render_mode="ansi"))
    assert len(notes) == 1


@pytest.mark.parametrize(
    ("name", "mean"),
    [("woods1", 1.6875), ("woods14", 9.5), ("maze4", 3.5), ("maze5", 4.611), ("maze6", 5.194)],
)
def test_the_standard_mazes_have_their_known_mean_distance_to_food(name, mean):
    assert distances(Maze.named(name)).mean() == pytest.approx(mean, abs=1e-3)


def test_woods10_has_80_clear_transitions_and_woods101_has_10_ambiguous():
    assert len(Maze.named("woods10").transitions()[1]) == 80
    assert ambiguous_moves(Maze.named("woods10")) == 0
    assert ambiguous_moves(Maze.named("woods101")) == 10


def test_percepts_go_clockwise_from_north_and_food_ends_the_episode():
    maze = Maze.from_text("\n".join(ROWS), render_mode="ansi")
    observation, _ = maze.reset(options={"start": (1, 2)})
    assert "".join(map(str, observation)) == "10 10 11 00 10 00 00 10".replace(" ", "")
    assert maze.render().split()[1] == "O*@FO"
    blocked = maze.step(maze.action_names.index("N"))
    assert np.array_equal(blocked[0], observation)
    assert blocked[1:4] == (0, False, False)
    fed = maze.step(maze.action_names.index("E"))
    assert np.array_equal(fed[0], maze.goal)
    assert fed[1:4] == (1000, True, False)


def test_an_episode_is_cut_short_after_50_steps():
    maze = Maze.named("woods10")
    maze.reset(seed=0)
    assert [maze.step(0)[3] for _ in range(50)] == [False] * 49 + [True]


@pytest.mark.parametrize(
    "content",
    [
        "\r\n".join(ROWS) + "\r\n",
        "\r".join(ROWS),
        "\ufeff" + "\n".join(ROWS),
        "\n\n" + " \t\n\n".join(ROWS) + "\n  \n",
        "\n".join("    " + row for row in ROWS),
        "\n".join(ROWS).replace("O", "T").replace("*", "."),
    ],
)
def test_untidy_files_give_the_same_maze(tmp_path, content):
    (tmp_path / "maze.txt").write_bytes(content.encode())
    assert str(Maze.from_file(tmp_path / "maze.txt")).split() == ROWS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("OOO\n\nO*\nOOO", "ragged: line 3 has 2 cells, and the first row has 3"),
        ("OOO\n O*X", "unknown symbol 'X' at line 2, column 4"),
        ("OOO\nO O", "unknown symbol ' ' at line 2, column 2"),
        ("OOO\nOFO", "no blank cell"),
        ("", "no blank cell"),
        pytest.param(("*" * 1001 + "\n") * 1000, "at most 1,000,000 cells", id="huge"),
    ],
)
def test_a_bad_maze_is_refused_with_the_cause(text, message):
    with pytest.raises(ValueError, match=message):
        Maze.from_text(text)


def test_other_mistakes_are_named():
    maze = Maze.named("woods10")
    maze.reset()
    for mistake, message in [
        (lambda: Maze.named("woods2"), "choose from tmaze"),
        (lambda: maze.goal, "no food cell that can be entered"),
        (lambda: maze.observe((0, 0)), r"\(0, 0\) is not"),
        (lambda: maze.step(-1), "from 0 to 7"),
    ]:
        with pytest.raises(ValueError, match=message):
            mistake()


@settings(max_examples=200)
@given(st.binary(max_size=30) | st.text("O*F \r\n\ufeff", max_size=12).map(str.encode))
def test_any_file_is_a_maze_or_a_value_error(tmp_path_factory, content):
    path = tmp_path_factory.getbasetemp() / "any-maze.txt"
    path.write_bytes(content)
    try:
        maze = Maze.from_file(path)
    except ValueError as error:
        assert str(path) in str(error)
    else:
        assert maze.reset(seed=0)[0] in maze.observation_space
