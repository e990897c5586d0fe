"""The sections of a report on YCSAE."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from sklearn.neighbors import NearestNeighbors

from neurolcs.data.names import counted
from neurolcs.reports.coverage import (
    MAIN_RULES,
    Coverage,
    Floats,
    coverage_of_rows,
    coverage_of_rules,
)
from neurolcs.reports.embedding import (
    MOST_NAMED,
    is_measurement,
    known_labels,
    plot_embedding,
    plot_pictures,
)
from neurolcs.reports.page import HALF, WHOLE, Listing, Picture, Section
from neurolcs.reports.reconstruction import Reconstruction, plot_errors, principal_axes
from neurolcs.reports.rules import MOST_COLUMNS, column_names, plot_coverage
from neurolcs.reports.text import number, plain

if TYPE_CHECKING:
    from neurolcs.estimators.ycsae import YCSAE

_MOST_POINTS, _NEIGHBOURS, _WORST_ROWS, _TELLING_COLUMNS = 5000, 5, 12, 3


def autoencoder_sections(model: "YCSAE", seen: Reconstruction | None) -> list[Section]:
    """Without rows there are only the main rules, and in the paper's mode not even those."""
    if seen is None:
        if model.algorithm == "paper":
            return []
        return [_rules(model, coverage_of_rules(model, column_names(model), MAIN_RULES), None)]
    names = seen.sample.table.feature_names
    coverage = coverage_of_rows(model, seen.rows, seen.winners, names, MAIN_RULES)
    return [_embedding(model, seen), _rules(model, coverage, seen), _worst_rows(model, seen)]


def _embedding(model: "YCSAE", seen: Reconstruction) -> Section:
    shown = np.sort(np.random.default_rng(0).permutation(len(seen.rows))[:_MOST_POINTS])
    given = seen.sample.table.labels
    labels = None if given is None else known_labels(given[shown])
    pictures, planes = [], {name: _plane(points[shown]) for name, points in seen.points.items()}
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
        text += "Labels shaped YCSAE's embedding, so training rows flatter it. "
    if (n_winners := len(np.unique(seen.winners[shown]))) > MOST_NAMED:
        text += f"{n_winners:,} rules win rows, so their colours repeat."
    return Section("Embedding", text, pictures)


def _plane(points: Floats) -> Floats:
    offsets = points - points.mean(0)
    return points if points.shape[1] <= 2 else offsets @ principal_axes(offsets, 2).T


def _agreement(points: Floats, labels: pd.Series) -> str:
    classes = pd.factorize(labels)[0]
    points, classes = points[classes >= 0], classes[classes >= 0]
    if is_measurement(labels) or len(classes) <= _NEIGHBOURS:
        return ""
    nearest = NearestNeighbors(n_neighbors=_NEIGHBOURS).fit(points).kneighbors()[1]
    share = np.mean(classes[nearest] == classes[:, None])
    return f": {share:.1%} of a row's {_NEIGHBOURS} nearest neighbours share its label"


def _rules(model: "YCSAE", coverage: Coverage, seen: Reconstruction | None) -> Section:
    rows = []
    for place, (rule, title) in enumerate(zip(coverage.rules, coverage.titles(), strict=True)):
        row: dict[str, object] = {"rule": title, "share": f"{coverage.shares[place]:.1%}"}
        if seen is not None:
            own = seen.winners == rule
            row |= {"rows": f"{own.sum():,}", "error": mean_error(seen.errors["YCSAE"][own])}
            if seen.sample.table.labels is not None:
                row["label"] = _usual_label(known_labels(seen.sample.table.labels), own)
        if not model.image_shape:
            row["what sets it apart"] = _ranges(coverage, place)
        rows.append(row)
    text = (
        f"The {counted(len(rows), 'busiest rule')} of {model.n_rules_:,}, with "
        f"{coverage.shares.sum():.0%} of the rows. A row belongs to the matching rule that "
        "reconstructs it best. "
    )
    if seen is None:
        text += "Without the table, these are the rules' own estimates of their niches. "
    if model.image_shape:
        caption = "A column for each rule"
        height = _strips_height(model, len(coverage.pictures))
    else:
        text += "A range holds the middle 80% of a rule's rows, in the table's units."
        caption = "Each rule's mean: red is above that of all rows, and blue below"
        height = 0.6 + 0.3 * min(len(coverage.names), MOST_COLUMNS)
    plot = partial(plot_coverage, coverage=coverage, image_shape=model.image_shape)
    width = WHOLE * (len(rows) + 4) / (MAIN_RULES + 4)
    return Section("Main rules", text, [Picture(caption, plot, width, height)], Listing(rows))


def _ranges(coverage: Coverage, place: int) -> list[str]:
    lines, contrast = [], np.abs(coverage.contrast()[place])
    for column in _largest(contrast, _TELLING_COLUMNS):
        low, high, mean = (
            number(values[column], coverage.deviation[column])
            for values in (coverage.low[place], coverage.high[place], coverage.mean)
        )
        span = low if low == high else f"{low} to {high}"
        lines.append(f"{plain(coverage.names[column])}: {span} (all rows average {mean})")
    return lines


def _usual_label(labels: pd.Series, own: np.ndarray) -> str:
    if labels[own].isna().all():
        return "–"
    if is_measurement(labels):
        return f"median {number(labels[own].median(), labels.std())}"
    shares = labels[own].value_counts(normalize=True)
    return f"{plain(shares.index[0])} ({shares.iloc[0]:.0%})"


def _worst_rows(model: "YCSAE", seen: Reconstruction) -> Section:
    table, errors = seen.sample.table, seen.errors
    worst, rows = _largest(errors["YCSAE"], _WORST_ROWS), []
    aside = sorted(table.aside, key=lambda name: table.reasons.get(name) != "the label")
    for index in worst:
        row: dict[str, object] = {"row": f"{seen.sample.places[index] + 1:,}"}
        if aside:
            cells = table.aside.iloc[index : index + 1]
            row["other columns"] = [f"{plain(n)}: {plain(cells[n].iloc[0])}" for n in aside[:3]]
        row |= {"rule": str(seen.winners[index]), "error": number(errors["YCSAE"][index])}
        row["PCA's error"] = number(errors["PCA"][index])
        if not model.image_shape:
            row["furthest off"] = _misses(model, seen, index)
        rows.append(row)
    pictures = [
        Picture("The errors of all the rows", partial(plot_errors, errors=errors), HALF, 2.4)
    ]
    if model.image_shape and rows:
        strips = {name: part[worst] for name, part in {"Row": seen.rows, **seen.outputs}.items()}
        titles = [str(row["row"]) for row in rows]
        plot = partial(plot_pictures, strips=strips, shape=model.image_shape, titles=titles)
        height = _strips_height(model, len(strips))
        pictures.insert(0, Picture("Each row above its reconstructions", plot, WHOLE, height))
    text = (
        f"The worst reconstructed of {counted(len(seen.rows), 'row')}, counting from the first "
        f"row of data as 1. PCA has {counted(seen.pca_components, 'component')} and was fitted to "
        f"these rows. Errors are mean squares in the model's units (scale {model.scale_mode_!r})."
    )
    return Section("Worst rows", text, pictures, Listing(rows))


def _misses(model: "YCSAE", seen: Reconstruction, index: int) -> list[str]:
    row, output, unit = seen.rows[index], seen.outputs["YCSAE"][index], model.unit_
    return [
        f"{plain(seen.sample.table.feature_names[column])}: {number(row[column], unit[column])}, "
        f"reconstructed as {number(output[column], unit[column])}"
        for column in _largest(np.abs(output - row) / unit, _TELLING_COLUMNS)
    ]


def mean_error(errors: Floats) -> str:
    return number(pd.Series(errors).mean())


def _largest(values: Floats, count: int) -> list[int]:
    """The places of the largest `values` above zero."""
    return [int(i) for i in np.argsort(-values, stable=True)[:count] if values[i] > 0]


def _strips_height(model: "YCSAE", n_strips: int) -> float:
    height, width = (model.image_shape or (1, 1))[:2]
    return 0.5 + n_strips * float(np.clip(0.8 * (height + 2) / (width + 2), 0.25, 1.6))
