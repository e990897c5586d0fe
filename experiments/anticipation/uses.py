"""The model in use: unseen Taxi transitions, a wall that moves, the rat, plans and chance."""

from functools import partial

import gymnasium
import numpy as np
import pandas as pd
from sklearn.tree import DecisionTreeClassifier

from experiments.anticipation.output import band, grid, logged_fits, options, report, save
from experiments.anticipation.worlds import STANDARD, distances, taxi_split
from neurolcs import MCSL, YCSL, Maze

SYSTEMS = (MCSL, YCSL)


def taxi(seed):
    """The share of unseen transitions predicted exactly. The trees get the action one-hot."""
    train, test = taxi_split(seed)
    row = {s.__name__: s(random_state=seed).partial_fit(*train).score(*test) for s in SYSTEMS}
    inputs = [np.hstack([before, np.eye(6)[actions]]) for before, actions, _ in (train, test)]
    for name, keep in (("tree, of the next bits", 0), ("tree, of the bits that change", 1)):
        tree = DecisionTreeClassifier(random_state=seed).fit(inputs[0], train[2] ^ train[0] * keep)
        row[name] = (tree.predict(inputs[1]) == test[2] ^ test[0] * keep).all(1).mean()
    return row


def rat(seed):
    """Whether the rat turns left, to the food, after so many steps with no reward."""
    maze, row = Maze.named("tmaze"), {}
    start, left = maze.observe(maze.cells[0]), maze.action_names.index("Left")
    for name, model, n_steps in [
        *((f"{system.__name__}()", system(), n) for system in SYSTEMS for n in (1, 300, 1000)),
        ("MCSL.paper('6b')", MCSL.paper("6b"), 30_000),
        ("YCSL.paper('6a')", YCSL.paper("6a"), 30_000),
    ]:
        path = model.set_params(random_state=seed).fit(maze, n_steps).plan(start, maze.goal)
        row[f"{name}, {n_steps} steps"] = path is not None and path[1:2] == [left]
    return row


def plans(seed):
    """The share of cells from which the plan, when followed, is a shortest way to the food."""
    row = {}
    for name in STANDARD:
        maze = Maze.named(name)
        for system in SYSTEMS:
            model, shortest = system(random_state=seed).fit(maze, 20_000), []
            for cell, distance in zip(maze.cells, distances(maze), strict=True):
                path = model.plan(maze.reset(options={"start": cell})[0], maze.goal) or []
                shortest.append(len(path) == distance and [maze.step(a)[2] for a in path][-1])
            row[f"{system.__name__}, {name}"] = np.mean(shortest)
    return row


def chance(seed):
    """What is predicted, and reported as ambiguous, where one action has several outcomes."""
    woods, lake, row = Maze.named("woods101"), gymnasium.make("FrozenLake-v1"), {}
    cells = np.flatnonzero(np.isin(lake.unwrapped.desc.ravel(), [b"S", b"F"]))
    states, actions = cells.repeat(4), np.tile(np.arange(4), len(cells))
    moves = [lake.unwrapped.P[state][action] for state, action in zip(states, actions, strict=True)]
    odds = np.array([np.bincount([m[1] for m in ms], [m[0] for m in ms], 16) for ms in moves])
    for system in SYSTEMS:
        name, model = system.__name__, system(random_state=seed)
        row[f"{name}, woods101 accuracy"] = model.fit(woods).score(woods)
        row[f"{name}, woods101 ambiguous"] = n_ambiguous(model)
        said = model.fit(lake).predict(states, actions)
        likeliest = np.isclose(odds[np.arange(len(said)), said], odds.max(1))
        row[f"{name}, FrozenLake likeliest"] = likeliest.mean()
        row[f"{name}, FrozenLake ambiguous"] = n_ambiguous(model)
    return row | {"FrozenLake, truly ambiguous": ((odds > 0).sum(1) > 1).sum()}


def n_ambiguous(model):
    return model.ambiguous_transitions().groupby(["observation", "action"]).ngroups


def moving_wall(n_seeds, out):
    """A wall moves halfway through: in maze5, or in Woods 10 for the paper's systems."""
    walls = {"": ("maze5", "O***OO**O", "O**OO***O"), ".paper": ("woods10", "O*O***O", "O***O*O")}
    figure, panels = grid(2, 2, sharey=True)
    results = {}
    cases = [(s, mode, n) for mode, n in (("", 10_000), (".paper", 400_000)) for s in SYSTEMS]
    for axes, (system, mode, n_steps) in zip(panels, cases, strict=True):
        maze, *rows = walls[mode]
        before, name = Maze.named(maze), f"{system.__name__}{mode}() in {maze}"
        after = Maze.from_text(str(before).replace(*rows), food_blocks=maze == "woods10")

        def train(model, before=before, after=after, n_steps=n_steps):
            model.fit(before, n_steps).explore(after, n_steps)

        for mutation, label in (("fixed", "fixed rate"), ("single", "self-adaptive rate")):
            make_model = partial(system.paper if mode else system, mutation=mutation)
            log = logged_fits(make_model, train, n_seeds)
            band(axes, log, "map_accuracy", label=label)
            wrong = log[(log.step > n_steps) & (log.map_accuracy < 1)].groupby("seed").step.max()
            results[name, mutation] = {
                "before the move": log.map_accuracy[log.step == n_steps].mean(),
                "at the end": log.map_accuracy[log.step == 2 * n_steps].mean(),
                "seeds fully right": (log.map_accuracy[log.step == 2 * n_steps] == 1).sum(),
                "median last wrong log": wrong.median() - n_steps,
            }
        axes.axvline(n_steps / 1000, color="grey", linestyle=":", label="the wall moves")
        axes.set(title=name, xlabel="thousand steps")
    for axes in panels[::2]:
        axes.set_ylabel("whole-map accuracy")
    save(figure, out / "anticipation-moving-wall.png")
    report(pd.DataFrame(results).T, out / "moving-wall.csv")


def main():
    arguments = options(__doc__)
    for experiment in (taxi, rat, plans, chance):
        runs = pd.DataFrame(map(experiment, range(arguments.seeds))).astype(float)
        report(runs.agg(["mean", "min", "max"]).T, arguments.out / f"{experiment.__name__}.csv")
    moving_wall(arguments.seeds, arguments.out)


if __name__ == "__main__":
    main()
