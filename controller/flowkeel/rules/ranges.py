"""Sets of numbers, as sorted ranges that neither overlap nor touch."""

from collections.abc import Iterable, Iterator

Ranges = tuple[tuple[int, int], ...]

MAX_SCATTER_BITS = 16
"""A mask with holes becomes at most 2 to this power of ranges."""


def merged(ranges: Iterable[tuple[int, int]]) -> Ranges:
    result: list[tuple[int, int]] = []
    for first, last in sorted(ranges):
        if first > last:
            continue
        if result and first <= result[-1][1] + 1:
            result[-1] = (result[-1][0], max(last, result[-1][1]))
        else:
            result.append((first, last))
    return tuple(result)


def only(*values: int) -> Ranges:
    return merged((value, value) for value in values)


def complement(ranges: Ranges, highest: int) -> Ranges:
    starts = [0, *(last + 1 for _, last in ranges)]
    ends = [*(first - 1 for first, _ in ranges), highest]
    return tuple((first, last) for first, last in zip(starts, ends, strict=True) if first <= last)


def common(left: Ranges, right: Ranges) -> Ranges:
    result, i, j = [], 0, 0
    while i < len(left) and j < len(right):
        first, last = max(left[i][0], right[j][0]), min(left[i][1], right[j][1])
        if first <= last:
            result.append((first, last))
        if left[i][1] < right[j][1]:
            i += 1
        else:
            j += 1
    return tuple(result)


def contains(ranges: Ranges, value: int) -> bool:
    return any(first <= value <= last for first, last in ranges)


def blocks(ranges: Ranges) -> Iterator[tuple[int, int]]:
    """The ranges as prefixes: each a first value and a size, which is a power of two."""
    for start, last in ranges:
        first = start
        while first <= last:
            size = 1 << (last - first + 1).bit_length() - 1
            size = min(size, first & -first) if first else size
            yield first, size
            first += size


def under_mask(ranges: Ranges, mask: int, highest: int) -> Ranges | None:
    """Every x for which `x & mask` is in `ranges`. None if those are too scattered to list."""
    if mask == highest:
        return ranges
    result: list[tuple[int, int]] = []
    for first, size in blocks(ranges):
        if first & ~mask:
            continue
        fixed = mask & ~(size - 1)
        run = (fixed & -fixed or highest + 1) - 1
        holes = highest & ~fixed & ~run
        if len(result) + (1 << holes.bit_count()) > len(ranges) + (1 << MAX_SCATTER_BITS):
            return None
        filling = holes
        while True:
            result.append((first | filling, first | filling | run))
            if not filling:
                break
            filling = (filling - 1) & holes
    return merged(result)
