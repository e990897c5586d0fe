"""The section of a report that says what each column of the table was used as."""

from collections.abc import Sequence

from neurolcs.data.columns import KINDS, Column
from neurolcs.data.wording import plain
from neurolcs.reports.page import Listing, Section

_MOST_NAMED = 60  # of each kind


def columns_section(columns: Sequence[Column]) -> Section:
    rows = []
    for kind in KINDS:
        group = [column for column in columns if column.kind == kind]
        group.sort(key=lambda column: not column.detail())  # those with most to tell come first
        named = ", ".join(map(_described, group[:_MOST_NAMED]))
        if len(group) > _MOST_NAMED:
            named += f" and {len(group) - _MOST_NAMED:,} more"
        if group:
            rows.append({"kind": kind, "count": f"{len(group):,}", "columns": named})
    return Section("Columns", "What the fit took each column for.", listing=Listing(rows))


def _described(column: Column) -> str:
    detail = plain(column.detail(), 60)
    return plain(column.name) + (f" ({detail})" if detail else "")
