"""Working a `Scaling` out from a table, and widening it as a stream shows more."""

from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray

from neurolcs.neural.inputs.columns import GAP_LEVEL, Levels, Scaling, Tails, rounding
from neurolcs.neural.inputs.matrix import Floats, Matrix, SparseMatrix, Statistics

Mask = NDArray[np.bool_]
MOST_LEVELS = 64  #: of a category that get an input: more cost time, and each explains less
_SAMPLE_CELLS = 2**21  # that are sorted to judge the columns' tails
_FEWEST_CELLS = 20  # in a column whose tails are judged
_TAIL_SHARE = 0.1  # the share of a column that a sentinel may fill
_WILD_SHARE = 0.005  # the share that wild values of several sizes may fill: more are a cluster
# A value is wild past a gap of this many times the span of the rest. Where the rest take only a
# few values, a gap is less surprising.
_GAP, _GAP_AMONG_FEW, _FEW_VALUES = 5, 100, 5
_FENCE = 0.25  # wild values are pulled in to this share of that span beyond the rest
_SENTINEL_CODES = 10.0 ** np.arange(2, 16) - 1  # 99, 999, ...: the usual codes for a failed reading
_FEW_WILD_CELLS = 4  # wild cells in a column that are too few to learn anything from
_HEAVY_TAIL = 0.1  # a tail is heavy if the quartiles lie within this many standard deviations
_GRADES = 10  # columns with no more values than this are grades, not measurements
_BOUND_SHARE = 0.01  # the share of a column's cells at its extreme that marks a bound


def survey(matrix: Matrix, mode: str, *, allow_missing: bool, keeps_gaps: bool) -> Scaling:
    """Centre the columns and scale them to a mean variance of 1.

    "range" brings them into [0, 1] instead, and leaves their tails alone, as the paper does.
    """
    is_number, ones = matrix.n_levels == 0, np.ones(matrix.n_columns)
    raw = seen = Statistics.of(matrix, lambda own: own.blocks(allow_missing=allow_missing))
    sample = matrix.spread(min(20_000, max(256, _SAMPLE_CELLS // matrix.n_columns))).compact()
    if len(sample) < matrix.n_whole:
        sample = np.vstack([sample, raw.low, raw.high])
    ordered = np.sort(np.where(is_number, sample, np.nan).T).T
    tails = Tails.untouched(matrix.n_columns)
    if mode != "range":
        tails = _tails(sample, ordered, may_compress=mode != "shared")
    span = np.stack([raw.low, raw.high])
    if not tails.is_idle:
        seen = Statistics.of(matrix, lambda own: (_trimmed(block, tails) for block in own.blocks()))
        span = tails.expand(torch.tensor(np.stack([seen.low, seen.high]))).numpy()
        span = np.where(tails.fences.isfinite().numpy(), span, [raw.low, raw.high])
    varies = is_number & seen.varies & ~_is_rounding(ordered, span, around_zero=mode == "auto")
    if mode == "auto":
        mode = "shared" if _share_a_unit(seen, ordered, varies) else "columns"

    offset, variance = seen.mean, np.where(varies, seen.variance, 0)
    if mode == "range":
        within = (span[0] >= 0) & (span[1] <= 1)
        offset, variance = seen.low, np.where(varies, (seen.high - seen.low) ** 2, 0)
        if within[is_number].all():
            offset, variance, varies = 0 * ones, ones, is_number
    elif mode == "shared" and is_number.any():
        variance = variance[is_number].mean() * ones
    bounds = _bounds(ordered, span, varies, shared=mode == "shared")
    return Scaling(
        offset=torch.tensor(np.where(is_number, offset, 0)),
        unit=torch.tensor(np.sqrt(np.where(is_number & (variance > 0), variance, 1))),
        varies=torch.tensor(varies | ~is_number),
        bounds=torch.tensor(bounds if mode != "range" else np.outer([-np.inf, np.inf], ones)),
        span=torch.tensor(span),
        tails=tails,
        levels=_levels(matrix, centred=mode != "range"),
        mode=mode,
        keeps_gaps=keeps_gaps,
    )


def widened(scaling: Scaling, matrix: Matrix, *, allow_missing: bool) -> Scaling:
    """`scaling`, for a stream that now shows the rows of `matrix` too.

    A bound that they cross is dropped. So is a fence that a tenth of them cross, since the data
    must have changed. A column that starts to vary gets its unit from them.
    """
    if isinstance(matrix, SparseMatrix):  # `SparseScaling.extended` widens these
        matrix.check()
        return scaling
    tails, beyond = scaling.tails, torch.zeros_like(scaling.bounds)
    for block in map(torch.from_numpy, matrix.blocks() if not tails.is_idle else ()):
        block = block.masked_fill_((block[:, None] == tails.sentinels).any(1), torch.nan)
        beyond += torch.stack([block < tails.fences[0], block > tails.fences[1]]).sum(1)
    if (moved := beyond > max(2, _TAIL_SHARE * matrix.n_rows)).any():
        free = Tails.untouched(matrix.n_columns)
        fences = torch.where(moved, free.fences, tails.fences)
        tails = replace(tails, fences=fences, sentinels=tails.sentinels.masked_fill(moved, np.nan))

    fenced = replace(tails, knee=0 * tails.knee)
    seen = Statistics.of(
        matrix, lambda own: (_trimmed(b, fenced) for b in own.blocks(allow_missing=allow_missing))
    )
    ends = torch.tensor(np.where(seen.count > 0, [seen.low, seen.high], scaling.span.numpy()))
    span = torch.stack([ends[0].minimum(scaling.span[0]), ends[1].maximum(scaling.span[1])])
    crossed = torch.stack([ends[0] < scaling.bounds[0], ends[1] > scaling.bounds[1]])
    bounds = torch.where(crossed, Tails.untouched(matrix.n_columns).fences, scaling.bounds)

    deviation = torch.tensor(np.sqrt(seen.variance))
    wakes = ~scaling.varies & (deviation > rounding(ends[1]) + 1e-12)
    unit = torch.hypot(deviation, torch.tensor(seen.mean) - scaling.offset)
    if scaling.mode == "shared":  # the column shares the unit, unless it is plainly larger
        unit = unit.maximum(scaling.unit)
    unit, varies = torch.where(wakes, unit, scaling.unit), scaling.varies | wakes
    span = torch.where(varies, span, scaling.span)
    return replace(scaling, unit=unit, varies=varies, bounds=bounds, span=span, tails=tails)


def misread_rows(values: Floats, span: Floats | None = None) -> Mask:
    """Which rows hold a wild value that is no rare event to learn from.

    Such a value is nearly alone in its column, or is a code like -9999, or lies in a row that is
    wild in most columns. If `span`, (2, I), has the range of earlier rows, it is far beyond that.
    """
    fences = _tails(values, np.sort(values, 0), may_compress=False).fences.numpy()
    wild = (values < fences[0]) | (values > fences[1])
    if span is not None:
        wild &= np.abs(values - values.clip(*span)) > _GAP * (span[1] - span[0])
    is_code = np.isin(np.abs(values), _SENTINEL_CODES)
    is_mostly_wild = wild.sum(1) > max(1, np.count_nonzero(np.ptp(values, axis=0)) / 2)
    return is_mostly_wild | (wild & (is_code | (wild.sum(0) <= _FEW_WILD_CELLS))).any(1)


def _trimmed(block: Floats, tails: Tails) -> Floats:
    """`block` with its tails compressed, and without its wild values."""
    if tails.is_idle:
        return block
    x = torch.from_numpy(block)
    return tails.compress(x.masked_fill_(x != x.clamp(*tails.fences), torch.nan)).numpy()


def _quantile(ordered: Floats, count: NDArray[np.intp], share: float) -> Floats:
    """Of each sorted column's first `count` cells."""
    places = np.rint(share * np.maximum(count - 1, 0)).astype(np.intp)
    return np.take_along_axis(ordered, places[None], 0)[0]


def _tails(sample: Floats, ordered: Floats, *, may_compress: bool) -> Tails:
    """Find wild values, which lie past a wide gap, and heavy tails, which have no such gap."""
    tails, count = Tails.untouched(sample.shape[1]), (~np.isnan(ordered)).sum(0)
    sentinels, fences, median, knee = (tensor.numpy() for tensor in vars(tails).values())
    low, inner_low, inner_high, high = (
        _quantile(ordered, count, share) for share in (0, _TAIL_SHARE, 1 - _TAIL_SHARE, 1)
    )
    stretched = (count >= _FEWEST_CELLS) & (high - low > _GAP * (inner_high - inner_low))
    judged = stretched & (inner_high > inner_low)
    for j in np.flatnonzero(judged):
        values = ordered[: count[j], j]
        starts = _wild_run(-values[::-1]), _wild_run(values)
        rest = values[starts[0] : len(values) - starts[1]]
        first, median[j], third = np.quantile(rest, [0.25, 0.5, 0.75])
        runs = values[: starts[0]], values[len(values) - starts[1] :]
        if may_compress and 0 < third - first < _HEAVY_TAIL * rest.std():
            knee[j] = third - first
            continue
        for end, (run, sign) in enumerate(zip(runs, (-1, 1), strict=True)):
            is_sentinel = len(run) > 0 and run[0] == run[-1]
            if is_sentinel or 0 < len(run) <= max(2, _WILD_SHARE * len(values)):
                fences[end, j] = rest[-end] + sign * _FENCE * (rest[-1] - rest[0])
                sentinels[end, j] = run[0] if is_sentinel else np.nan

    # A usual code for a failed reading may fill more than a tail, if it lies past as wide a gap.
    for end, j in np.argwhere(np.isin(np.abs([low, high]), _SENTINEL_CODES) & np.isinf(fences)):
        values, sign = ordered[: count[j], j], 2 * end - 1
        rest = values[values != values[-end]]
        if len(rest) < max(_FEWEST_CELLS, count[j] / 2) or len(np.unique(rest)) < _FEW_VALUES:
            continue
        if abs(values[-end] - rest[-end]) > _GAP * np.ptp(rest):
            fences[end, j] = rest[-end] + sign * _FENCE * np.ptp(rest)
            sentinels[end, j] = values[-end]

    # A column with few values has little span to judge by, so it also goes by the other columns:
    # its value is wild if it is their sentinel, or lies in a row that is wild in most of them.
    wild = (sample < fences[0]) | (sample > fences[1])
    wild_rows = 2 * wild.sum(1) > np.count_nonzero(inner_high > inner_low)
    codes = sentinels[np.abs(sentinels) > 1]  # flags and counts hold 0 and ±1 in earnest
    for j in np.flatnonzero(stretched) if wild.any() else ():
        values = sample[:, j]
        is_sentinel = np.isin(values, codes)
        rest = values[~(wild_rows | is_sentinel | np.isnan(values))]
        for end, sign in enumerate((-1, 1) if 2 * len(rest) > count[j] else ()):
            edge = sign * (sign * rest).max()
            outside = sign * (values - edge) > _GAP * np.ptp(rest)
            if outside.any() and np.isinf(fences[end, j]):
                fences[end, j] = edge
                sentinels[end, j] = np.where(is_sentinel, values, np.nan)[outside][0]
    return tails


def _wild_run(values: Floats) -> int:
    """How many of the last of the sorted `values` lie past a wide gap."""
    tail = int(_TAIL_SHARE * len(values))
    edges = values[-tail - 1 :]
    gaps, spans = np.diff(edges), edges[:-1] - values[tail]
    n_values = 1 + np.count_nonzero(np.diff(values[tail : len(values) - tail]))
    wide = (gaps > (_GAP if n_values >= _FEW_VALUES else _GAP_AMONG_FEW) * spans) & (spans > 0)
    return tail - int(wide.argmax()) if wide.any() else 0


def _is_rounding(ordered: Floats, span: Floats, *, around_zero: bool) -> Mask:
    """Which columns are constant but for rounding, such as a total of shares.

    Their values are a few neighbouring floats. Around zero, as in a difference of equal totals,
    they are tiny and have only a few significant bits.
    """
    size, suspects = np.abs(span).max(0), np.zeros(span.shape[1], bool)
    narrow = span[1] - span[0] <= rounding(torch.from_numpy(size)).numpy()
    for j in np.flatnonzero((narrow | (around_zero & (size < 1e-5))) & (span[1] > span[0])):
        values = np.unique(ordered[:, j])
        values = values[(values >= span[0, j]) & (values <= span[1, j])]
        if not narrow[j]:
            suspects[j] = len(values) > 1 and not (np.frexp(values)[0] * 2**12 % 1).any()
        elif span[1, j] - span[0, j] <= 64 * np.spacing(size[j]):
            suspects[j] = size[j] < 2**46  # past that, these are whole numbers
        else:  # neighbours in single precision, unless they are counts
            apart = np.diff(values).min(initial=np.inf) >= np.spacing(np.float32(size[j])) / 4
            suspects[j] = apart and bool((values % 1).any())
    return suspects


def _share_a_unit(seen: Statistics, ordered: Floats, varies: Mask) -> bool:
    """Whether most columns span the table's range, and the narrow ones are mostly blank."""
    low, high, mean = seen.low[varies], seen.high[varies], seen.mean[varies]
    if len(low) < 2:
        return False
    span = (high - low) / (high.max() - low.min())
    level = (mean - low) / (high - low)
    busy = np.minimum(level, 1 - level)
    is_noise = (span < 1e-6) & ((busy < 0.01).mean() > 0.05)  # a trace of it, on a blank pixel
    if np.median(span) < 0.4 or ((span < 0.15) & (busy > 0.05) & ~is_noise).any():
        return False
    # Flags, ratings and genotypes have no unit, but standardising many rare ones would drown the
    # rest in noise.
    are_grades = (np.diff(ordered, axis=0) > 0).sum(0).max() < min(_GRADES, len(ordered) / 2)
    return not are_grades or bool((busy < 0.01).mean() > 0.1)


def _bounds(ordered: Floats, span: Floats, varies: Mask, *, shared: bool) -> Floats:
    """(2, I): the limits that the columns evidently keep to.

    They are an extreme at which cells pile up, also in another column of the same unit; 0 for a
    column of one sign; and 1 or 100 for shares and percentages.
    """
    low, high = span
    pile = np.maximum(3, _BOUND_SHARE * (~np.isnan(ordered)).sum(0))
    piled = np.stack([(ordered == end).sum(0) >= pile for end in span]) & varies
    top = np.select([(low >= 0) & (high <= 1), (low >= 0) & (high > 90) & (high <= 100)], [1, 100])
    bounds = np.stack([np.where(low >= 0, 0, -np.inf), np.where(top > 0, top, np.inf)])
    bounds[1, (high <= 0) & (low < 0)] = 0
    for end, extreme in enumerate((np.min, np.max) if shared and varies.any() else ()):
        edge = extreme(span[end, varies])
        if (piled[end] & (span[end] == edge)).any():
            bounds[end, varies] = edge
    return np.where(piled, span, bounds)


def _levels(matrix: Matrix, *, centred: bool) -> Levels:
    """An input for each category's commonest levels, and one for its gaps if it has any."""
    categories = np.flatnonzero(matrix.n_levels)
    counts = [np.zeros(n + 2) for n in matrix.n_levels[categories]]  # gaps, the unseen, the levels
    for block in matrix.blocks() if len(categories) else ():
        places = np.nan_to_num(block[:, categories], nan=GAP_LEVEL).astype(np.intp) + 2
        for count, cells in zip(counts, places.T, strict=True):
            count += np.bincount(cells, minlength=len(count))
    entries = []
    for column, count in zip(categories, counts, strict=True):
        common = np.argsort(-count[2:], stable=True)[:MOST_LEVELS]
        kept = [common[0], *common[1:][count[common[1:] + 2] > 0], *([-2] if count[0] else [])]
        entries += [(column, place, centred * count[place + 2] / matrix.n_rows) for place in kept]
    column, place, share = torch.tensor(entries, dtype=torch.float64).view(-1, 3).T.contiguous()
    return Levels(column.long(), place, share)
