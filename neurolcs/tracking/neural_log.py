"""What a neural model writes to its log. docs/tensorboard.md explains each entry."""

import re
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from neurolcs.tracking.tracker import Tracker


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
        torch.nn.functional.pad(points.cpu(), (0, max(0, 3 - points.shape[1]))),  # or it draws none
        metadata=list(zip(*columns.values(), strict=True)),
        metadata_header=list(columns),
        global_step=step,
        tag="embedding",
    )


def log_pictures(
    tracker: Tracker, step: int, rows: Tensor, outputs: Tensor, shape: Sequence[int]
) -> None:
    """A strip of `rows`, (B, I), above their reconstructions. `shape` is (h, w) or (h, w, c)."""
    rows = rows.nan_to_num(0.0)
    low, high = rows.min(), rows.max()
    pictures = ((torch.stack([rows, outputs]) - low) / (high - low + 1e-30)).clamp(0, 1)
    pictures = pictures.view(2, len(rows), shape[0], shape[1], -1).transpose(1, 2)
    strip = pictures.reshape(2 * shape[0], len(rows) * shape[1], -1)
    tracker.writer.add_image("reconstructions", strip.float().cpu(), step, dataformats="HWC")
