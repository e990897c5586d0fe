"""The section of a report that shows YCSAE's embedding beside PCA's."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from sklearn.neighbors import NearestNeighbors

from neurolcs.data.names import counted
from neurolcs.estimators.neural.assessment import is_measurement
from neurolcs.reports.coverage import Floats
from neurolcs.reports.embedding import MOST_NAMED, known_labels, plot_embedding
from neurolcs.reports.page import HALF, Picture, Section
from neurolcs.reports.reconstruction import Reconstruction

if TYPE_CHECKING:
    from neurolcs.estimators.neural.ycsae import YCSAE

_MOST_POINTS, _NEIGHBOURS = 5000, 5


def embedding_section(model: "YCSAE", seen: Reconstruction) -> Section:
    shown = np.sort(np.random.default_rng(0).permutation(len(seen.rows))[:_MOST_POINTS])
    given = seen.sample.table.labels
    labels = None if given is None else known_labels(given[shown])
    pictures, planes = [], {name: plane[shown] for name, plane in seen.planes.items()}
    for name, plane in planes.items() if labels is not None else ():
        caption = f"{name}, by label{_agreement(seen.points[name][shown], labels)}"
        plot = partial(plot_embedding, points=plane, labels=labels)
        pictures.append(Picture(caption, plot, HALF, 4.2))
    for name, plane in planes.items():
        plot = partial(plot_embedding, points=plane, labels=seen.winners[shown], cycle=True)
        pictures.append(Picture(f"{name}, by the rule that wins the row", plot, HALF, 4.2))
    text = f"A point for each of {counted(len(shown), 'row')}. "
    if model.n_components > 2:
        text += f"Of the {model.n_components} dimensions, the plane that varies most is drawn. "
    if labels is None:
        text += "The table has no label. "
    elif labels.nunique() > MOST_NAMED and not is_measurement(labels):
        text += f"Of their {labels.nunique():,} labels the {MOST_NAMED} commonest are coloured. "
    if model.supervised:
        text += "Labels shaped YCSAE's embedding. A training row lies where it did when held out. "
    if (n_winners := len(np.unique(seen.winners[shown]))) > MOST_NAMED:
        text += f"The {n_winners:,} winning rules share colours, and the busiest are tagged."
    return Section("Embedding", text, pictures)


def _agreement(points: Floats, labels: pd.Series) -> str:
    classes = pd.factorize(labels)[0]
    points, classes = points[classes >= 0], classes[classes >= 0]
    if is_measurement(labels) or len(classes) <= _NEIGHBOURS:
        return ""
    nearest = NearestNeighbors(n_neighbors=_NEIGHBOURS).fit(points).kneighbors()[1]
    share = np.mean(classes[nearest] == classes[:, None])
    return f": {share:.1%} of a row's {_NEIGHBOURS} nearest neighbours share its label"
