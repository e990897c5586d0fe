"""The section of a report that shows the rows that YCSAE reconstructs worst."""

from functools import partial
from itertools import islice
from typing import TYPE_CHECKING

from neurolcs.data.names import counted
from neurolcs.data.selection import LABEL
from neurolcs.data.wording import cell, number, plain
from neurolcs.reports.coverage import Floats, spread_of
from neurolcs.reports.embedding import plot_pictures
from neurolcs.reports.page import HALF, WHOLE, Listing, Picture, Section, strips_height
from neurolcs.reports.reconstruction import Reconstruction, largest, plot_errors

if TYPE_CHECKING:
    from neurolcs.estimators.neural.ycsae import YCSAE

_WORST_ROWS, _WORST_COLUMNS = 12, 3


def errors_section(model: "YCSAE", seen: Reconstruction) -> Section:
    table, errors = seen.sample.table, seen.errors
    worst, rows = largest(errors["YCSAE"], _WORST_ROWS), []
    reasons, spread = table.reasons, spread_of(seen.rows)
    aside = sorted(filter(reasons.__contains__, table.aside), key=lambda n: reasons[n] != LABEL)
    for index in worst:
        row: dict[str, object] = {"row": f"{seen.sample.places[index] + 1:,}"}
        if aside:
            cells = table.aside.iloc[index : index + 1]
            row["other columns"] = [f"{plain(n)}: {plain(cells[n].iloc[0])}" for n in aside[:3]]
        row |= {"rule": str(seen.winners[index]), "error": number(errors["YCSAE"][index])}
        row["PCA's error"] = number(errors["PCA"][index])
        if not model.image_shape_:
            row["furthest off"] = _misses(seen, index, spread)
        rows.append(row)
    pictures = [
        Picture("The errors of all the rows", partial(plot_errors, errors=errors), HALF, 2.4)
    ]
    if model.image_shape_ and rows:
        strips = {name: part[worst] for name, part in {"Row": seen.rows, **seen.outputs}.items()}
        titles = [str(row["row"]) for row in rows]
        plot = partial(plot_pictures, strips=strips, shape=model.image_shape_, titles=titles)
        height = strips_height(model.image_shape_, len(strips))
        pictures.insert(0, Picture("Each row above its reconstructions", plot, WHOLE, height))
    text = (
        f"The worst reconstructed of {counted(len(seen.rows), 'row')}, counting from the first "
        f"row of data as 1. PCA has {counted(seen.pca_components, 'component')} and was fitted to "
        f"these rows. Errors are mean squares in the model's units (scale {model.scale_mode_!r})."
    )
    return Section("Worst rows", text, pictures, Listing(rows))


def _misses(seen: Reconstruction, index: int, spread: Floats) -> list[str]:
    """The cells that make most of a row's error, less those that come back looking the same."""
    features, misses = seen.sample.table.features, seen.misses[index]
    pair = seen.rows[index], seen.outputs["YCSAE"][index]
    texts = (
        (features[j].name, *(cell(row[j], features[j], spread[j]) for row in pair))
        for j in largest(misses, len(misses))
    )
    lines = (f"{plain(name)}: {a}, reconstructed as {b}" for name, a, b in texts if a != b)
    return list(islice(lines, _WORST_COLUMNS))
