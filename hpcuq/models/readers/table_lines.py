"""The lines of a text file with their shapes, and fast conversion of a column to numbers."""

import re
from codecs import BOM_UTF8
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import batched, chain, groupby
from pathlib import Path

import numpy as np

from hpcuq.models.readers.parsing import compile_pattern, parse_number, read_output_file
from hpcuq.models.readers.protocol import OutputParseError
from hpcuq.models.readers.table_fields import (
    BRACKETS_TO_SPACES,
    NUMBER,
    compute_shape,
    find_delimiter,
    split_fields,
)
from hpcuq.models.settings import SHAPE_CACHE_SIZE, TABLE_CHUNK_LINE_COUNT

DIGITS_TO_ZERO = bytes.maketrans(b"123456789", b"0" * 9)
# Whether 1.0-100 is one number or two depends on the number of digits, which a pattern does not have.
DIGIT_DEPENDENT_PATTERN = re.compile(rb"\.0?[+-]0(?![.0])")
LOADTXT_TRANSLATION = BRACKETS_TO_SPACES.translate(bytes.maketrans(b"dD", b"ee"))
IRREGULAR = b"irregular"  # in place of a delimiter: `np.loadtxt` would find other fields than `split_fields`


@dataclass(frozen=True)
class Block:
    """The consecutive lines from `start` up to `stop`, which have the same shape and the same delimiter."""

    start: int
    stop: int
    shape: str
    delimiter: bytes | None


class TextLines:
    """A file from the last match of `after` to the next match of `until`, without the lines that match `skip`."""

    def __init__(self, path: Path, after: str | None, until: str | None, skip: str | None) -> None:
        self.file_name = path.name
        content = _read_range(path, after, until)
        if skip:
            pattern = compile_pattern(skip)
            content = b"".join(line for line in content.splitlines(True) if not pattern.search(line.rstrip(b"\r\n")))
        self.lines = content.splitlines()
        self.blocks = _group_lines(self.lines)

    def parse_columns(self, blocks: list[Block], column_indices: Sequence[int]) -> np.ndarray:
        """Return the (line_count, len(column_indices)) numbers in the lines of `blocks`."""
        parts = []
        for delimiter, group in groupby(blocks, key=lambda block: block.delimiter):
            lines = list(chain.from_iterable(self.lines[block.start : block.stop] for block in group))
            parts += [
                _parse_rows(chunk, delimiter, column_indices)
                for chunk in batched(lines, TABLE_CHUNK_LINE_COUNT, strict=False)
            ]
        return np.concatenate(parts)

    def parse_field(self, line_index: int, column_index: int) -> float:
        """Return one number, or NaN if the line has none in that column."""
        try:
            return parse_number(split_fields(self.lines[line_index])[column_index])
        except IndexError, OutputParseError:
            return np.nan

    def quote_line(self, line_index: int) -> str:
        return repr(self.lines[line_index].decode(errors="replace").strip()[:60])


def _parse_rows(lines: Sequence[bytes], delimiter: bytes | None, column_indices: Sequence[int]) -> np.ndarray:
    if delimiter != IRREGULAR:
        with suppress(ValueError):  # a spelling that NumPy does not know, such as asterisks
            plain_lines = b"\n".join(lines).translate(LOADTXT_TRANSLATION).decode("latin-1").split("\n")
            separator = delimiter.decode() if delimiter else None
            return np.loadtxt(plain_lines, comments=None, delimiter=separator, usecols=column_indices, ndmin=2)
    return np.array([[parse_number(row[index]) for index in column_indices] for row in map(split_fields, lines)])


def _read_range(path: Path, after: str | None, until: str | None) -> bytes:
    content = read_output_file(path)
    start = 0
    search_start = 0
    if after:
        matches = list(compile_pattern(after).finditer(content))
        if not matches:
            raise OutputParseError(f"nothing in {path.name} matches '{after}'")
        search_start = matches[-1].end()
        start = content.rfind(b"\n", 0, search_start) + 1
    stop = len(content)
    if until:
        match = compile_pattern(until).search(content, search_start)
        if not match:
            raise OutputParseError(f"nothing below the table in {path.name} matches '{until}'")
        stop = content.rfind(b"\n", 0, match.start() + 1) + 1
    return content[start:stop].removeprefix(BOM_UTF8)


def _reduce_to_patterns(content: bytes) -> list[bytes]:
    """Return the lines with each run of digits as one 0, without the signs of numbers, and with single spaces."""
    codes = np.frombuffer(b"\n" + content.translate(DIGITS_TO_ZERO) + b"\n", np.uint8)
    codes = _drop_repeats(codes, b"0")
    previous, current, following = codes[:-2], codes[1:-1], codes[2:]
    is_sign = ((current == ord("-")) | (current == ord("+"))) & (following == ord("0"))
    is_sign &= (previous <= ord(" ")) | (previous == ord(",")) | ((previous | 32) == ord("e"))
    return _drop_repeats(current[~is_sign], b" ").tobytes().split(b"\n")


def _drop_repeats(codes: np.ndarray, character: bytes) -> np.ndarray:
    is_kept = codes != ord(character)
    is_kept[1:] |= is_kept[:-1].copy()
    is_kept[:1] = True
    return np.compress(is_kept, codes)


def _group_lines(lines: list[bytes]) -> list[Block]:
    """Analyze one line of each pattern, and merge consecutive lines with equal results."""
    patterns: list[bytes] = []
    for start in range(0, len(lines), TABLE_CHUNK_LINE_COUNT):
        patterns += _reduce_to_patterns(b"\n".join(lines[start : start + TABLE_CHUNK_LINE_COUNT]))
    layouts = {
        pattern: None if DIGIT_DEPENDENT_PATTERN.search(pattern) else _analyze_line(line)
        for pattern, line in dict(zip(patterns, lines)).items()
    }
    starts = []
    block_layouts: list[tuple[str, bytes | None]] = []
    previous_layout = None
    for line_index, pattern in enumerate(patterns):
        layout = layouts[pattern] or _analyze_line(lines[line_index].translate(DIGITS_TO_ZERO))
        if layout != previous_layout:
            starts.append(line_index)
            block_layouts.append(layout)
            previous_layout = layout
    stops = [*starts[1:], len(lines)]
    return [Block(start, stop, *layout) for start, stop, layout in zip(starts, stops, block_layouts)]


@lru_cache(maxsize=SHAPE_CACHE_SIZE)
def _analyze_line(line: bytes) -> tuple[str, bytes | None]:
    """Return the shape, and the delimiter with which `np.loadtxt` finds the same numbers in the same columns."""
    shape = compute_shape(line)
    fields = split_fields(line)
    for delimiter in (None, find_delimiter(line)):
        cells = line.translate(BRACKETS_TO_SPACES).split(delimiter)
        if len(cells) >= len(fields) and all(
            cell.strip() == field for cell, field, kind in zip(cells, fields, shape) if kind == NUMBER
        ):
            return shape, delimiter
    return shape, IRREGULAR
