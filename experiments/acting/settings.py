"""Each peer's settings for each task. A peer isn't run on a task for which it has no row.

They come from `python -m experiments.acting.benchmark --tune`, whose search is limited by time
and so varies. xcsf's beta for blackjack is from a separate trial, which got further.
"""


def _rows(names, rows):
    return {task: dict(zip(names.split(), row, strict=True)) for task, row in rows.items()}


SETTINGS = {
    "Q-learning": _rows(
        "rate decay epsilon initial discount",
        {
            "taxi": (1, 0, 0.02, 0, 0.7),
            "taxi-fields": (1, 0, 0.02, 0, 0.7),
            "cliff": (1, 0, 0.1, -6.5, 0.95),
            "lake": (1, 0.2, 0, 0.75, 0.99),
            "blackjack": (1, 1, 0.6, 0.25, 0.8),
            "maze5": (1, 0, 0.6, 500, 0.9),
            "maze5+static": (1, 0, 0.6, 500, 0.9),
            "maze5+noise": (1, 0, 0, 417, 0.3),
            "maze6": (1, 0, 0.3, 405, 0.9),
            "woods14": (1, 0, 0, 100, 0.5),
            "random9": (0.7, 0, 0.02, 437, 0.8),
            "random10": (1, 0, 0.6, 100, 0.9),
            "random9+static": (1, 0, 0.1, 500, 0.9),
            "random10+noise": (0.1, 0.7, 1, 0, 0.95),
            "lake8": (1, 0, 0, 0.1, 0.98),
            "rainy-taxi-fields": (0.7, 0, 0, 0, 0.98),
            "slippery-cliff": (1, 0.2, 0, -32.4, 1),
        },
    ),
    "model-based": _rows(
        "known optimism bonus discount backups tolerance",
        {
            "taxi": (1, 0, 0, 0.95, 100, 0.02),
            "taxi-fields": (1, 0, 0, 0.95, 100, 0.02),
            "cliff": (1, 10, 0.3, 0.995, 3, 0.01),
            "lake": (2, 2, 0.03, 0.995, 1000, 0.0001),
            "blackjack": (1, 1, 2, 0.5, 10, 0.0001),
            "maze5": (1, 1000, 0, 0.98, 100, 1),
            "maze5+static": (1, 1000, 0, 0.95, 100, 1),
            "maze5+noise": (1, 10000, 0, 0.95, 1, 1),
            "maze6": (1, 1000, 0, 0.95, 100, 1),
            "woods14": (1, 500, 3, 0.95, 10, 1),
            "random9": (1, 1000, 3, 0.98, 30, 1),
            "random10": (1, 1000, 10, 0.95, 3, 1),
            "random9+static": (1, 1000, 0, 0.95, 100, 1),
            "random10+noise": (1, 1000, 0, 0.95, 100, 1),
            "lake8": (1, 1, 0.003, 0.999, 3, 0.0001),
            "rainy-taxi-fields": (1, 10, 0.6, 0.995, 10, 0.02),
            "slippery-cliff": (1, 0, 1, 0.98, 3, 0.01),
        },
    ),
    "ACS2": _rows(
        "beta epsilon gamma scale offset ga",
        {
            "taxi": (0.5, 0.5, 0.9, 0.05, 0, False),
            "taxi-fields": (0.5, 0.5, 0.9, 0.05, 0, False),
            "cliff": (0.3, 0.5, 0.9, 1, 10, False),
            "lake": (0.15, 1, 0.9, 1000, 0, False),
            "blackjack": (0.05, 0.5, 0.99, 1, 0, False),
            "maze5": (0.3, 1, 0.8, 1, 0, False),
            "maze5+static": (0.5, 1, 0.8, 1, 0, False),
            "maze5+noise": (0.5, 0.8, 0.8, 1, 0, False),
            "maze6": (0.3, 1, 0.8, 1, 0, False),
            "woods14": (0.3, 0.8, 0.8, 1, 0, False),
        },
    ),
    "xcsf": _rows(
        "beta p_explore gamma offset wild theta_ea pop_size e0 code scale",
        {
            "taxi": (1, 0.1, 0.99, 0, 0, 0, 5000, 0.005, "binary", 0.05),
            "taxi-fields": (1, 0.1, 0.99, 0, 0, 0, 5000, 0.005, "binary", 0.05),
            "cliff": (1, 0.1, 0.99, 0, 0, 0, 5000, 0.005, "binary", 1),
            "lake": (0.05, 0.5, 0.99, 0, 0, 0, 5000, 0.005, "binary", 1),
            "blackjack": (0.005, 1, 0.99, 0, 0, 0, 5000, 0.005, "binary", 1),
            "maze5": (1, 1, 0.8, 0, 0, 0, 5000, 0.005, "binary", 0.001),
            "maze5+static": (0.2, 1, 0.8, 0, 0.3, 25, 5000, 0.005, "binary", 0.001),
            "maze5+noise": (0.2, 1, 0.8, 0, 0.3, 200, 5000, 0.005, "binary", 0.001),
            "maze6": (1, 1, 0.8, 0, 0, 0, 5000, 0.005, "binary", 0.001),
            "woods14": (1, 1, 0.8, 0, 0, 0, 5000, 0.005, "binary", 0.001),
            "random9": (1, 1, 0.8, 0, 0, 0, 5000, 0.005, "binary", 0.001),
            "random10": (1, 1, 0.8, 0, 0, 0, 5000, 0.005, "binary", 0.001),
        },
    ),
}
