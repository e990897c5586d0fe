"""What a neural model writes to its log. docs/tensorboard.md explains each entry."""

import re
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor
from torch.nn.functional import pad

from neurolcs.tracking.tracker import Tracker

_ZOOM, _PATCHES_A_LINE = 6, 16


def summarise(
    totals: Mapping[str, float], rules: Mapping[str, Tensor], n_outputs: int
) -> dict[str, float]:
    """Scalars from a learner's counts since the last entry, and from its rules' statistics."""
    rows = max(totals["rows"], 1)
    means = torch.stack([column.float().mean() for column in rules.values()]).tolist()
    return {
        "error/train": totals["error"] / rows / n_outputs,
        "match/set_size": totals["match_set_size"] / rows,
        "match/unmatched": totals["unmatched"] / rows,
        "ga/offspring": totals["offspring"],
        "ga/covers": totals["covers"],
        "rules/count": len(rules["error"]),
        **{f"rules/{name}": mean for name, mean in zip(rules, means, strict=True)},
    }


def log_projector(
    tracker: Tracker, step: int, points: Tensor, rule: Tensor, labels: Sequence[object] | None
) -> None:
    """Show `points`, (B, H), in the projector, with each one's rule and label."""
    columns = {"rule": rule.tolist(), "row": range(len(rule))}
    if labels is not None:
        columns = {"label": [re.sub(r"\s", " ", str(label)) for label in labels], **columns}
    folder = tracker.folder / f"{step:05d}" / "embedding"
    if folder.exists():  # left by a run that was killed after this point
        for path in folder.iterdir():
            path.unlink()
        folder.rmdir()
    tracker.writer.add_embedding(
        pad(points.cpu(), (0, max(0, 3 - points.shape[1]))),  # or it draws none
        metadata=list(zip(*columns.values(), strict=True)),
        metadata_header=list(columns),
        global_step=step,
        tag="embedding",
    )


def log_pictures(tracker: Tracker, step: int, rows: Tensor, outputs: Tensor) -> None:
    """A strip of the pictures `rows`, (B, h, w, c), above their reconstructions."""
    rows = rows.nan_to_num(0.0)
    low, high = rows.min(), rows.max()
    pictures = ((torch.stack([rows, outputs]) - low) / (high - low + 1e-30)).clamp(0, 1)
    _log_sheet(tracker, "reconstructions", step, pictures)


def log_patches(tracker: Tracker, step: int, patches: Tensor) -> None:
    """A sheet of `patches`, (N, h, w, c) from 0 to 1, enlarged, on a white ground."""
    patches = patches.repeat_interleave(_ZOOM, 1).repeat_interleave(_ZOOM, 2)
    patches = pad(patches, (0, 0, 1, 1, 1, 1, 0, -len(patches) % _PATCHES_A_LINE), value=1.0)
    _log_sheet(tracker, "patches", step, patches.unflatten(0, (-1, _PATCHES_A_LINE)))


def _log_sheet(tracker: Tracker, tag: str, step: int, pictures: Tensor) -> None:
    """`pictures` are (lines, columns, h, w, c)."""
    sheet = pictures.transpose(1, 2).flatten(2, 3).flatten(0, 1)
    tracker.writer.add_image(tag, sheet.float().cpu(), step, dataformats="HWC")
