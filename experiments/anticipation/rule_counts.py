"""How many rules MCSL, YCSL and ACS2 hold after the same walk, before and after compaction.

ACS2 has no compaction of its own, so its rules go through ours. That is why this experiment,
unlike the others, reaches below the public API.
"""

import pandas as pd

from experiments.anticipation.acs2 import ACS2
from experiments.anticipation.output import options, report
from experiments.anticipation.versus_acs2 import N_STEPS
from experiments.anticipation.worlds import STANDARD, logged_walk
from neurolcs import MCSL, YCSL, Maze
from neurolcs.ternary.compaction import compact_rules
from neurolcs.ternary.packing import pack


def count_ours(model, walk, whole_map):
    learnt = len(model.partial_fit(*walk).rules_)  # copies count once, as they do in ACS2
    return {
        "right": model.score(*whole_map),
        "learnt": learnt,
        "compacted": len(model.compact().rules_),
    }


def count_acs2(peer, walk, whole_map):
    """Compaction keeps a model's answers, which are the map's if the model is wholly right."""
    peer.partial_fit(*walk)
    row = {
        "right": peer.score(*whole_map),
        "learnt": len(peer.population),
        "reliable": peer.n_reliable(),
    }
    if row["right"] == 1:
        before, actions, after = whole_map
        row["compacted"] = len(
            compact_rules(peer.rulebase(), pack(before), actions, pack(after))[1]
        )
    return row


def main():
    arguments = options(__doc__)
    rows = []
    for name in STANDARD:
        maze = Maze.named(name)
        for seed in range(arguments.seeds):
            data = logged_walk(maze, N_STEPS, seed)[:3], maze.transitions()
            results = {s.__name__: count_ours(s(random_state=seed), *data) for s in (MCSL, YCSL)}
            results["ACS2"] = count_acs2(ACS2(16, 8, width=2, seed=seed), *data)
            results["ACS2 with its GA"] = count_acs2(
                ACS2(16, 8, width=2, seed=seed, ga=True), *data
            )
            rows += [{"maze": name, "system": system, **row} for system, row in results.items()]
    runs = pd.DataFrame(rows).groupby(["maze", "system"], sort=False)
    table = runs[["learnt", "reliable", "compacted"]].median().assign(worst_map=runs.right.min())
    report(table, arguments.out / "rule-counts.csv")


if __name__ == "__main__":
    main()
