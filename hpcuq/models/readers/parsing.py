"""Reading a simulator's text files, and parsing numbers as Fortran prints them."""

import mmap
import os
import re
from pathlib import Path

import numpy as np

from hpcuq.models.readers.protocol import OutputParseError
from hpcuq.models.settings import MMAP_THRESHOLD_BYTES

NUMBER_PATTERN = re.compile(
    rb"[+-]?(?:\d+\.\d*|\.\d+)[+-]\d{3}(?![\d.])"  # Fortran omits the E before an exponent of three digits
    rb"|[+-]?1\.#[a-z]+\d*(?:e[+-]?\d+)?"  # 1.#INF, -1.#IND and 1.#QNAN, from Microsoft's C library
    rb"|[+-]?(?:\d+\.?\d*|\.\d+)(?:[edq][+-]?\d+)?(?![\d.])"
    rb"|[+-]?(?:[qs]?nan[qs]?\b(?:\(\w*\))?|inf(?:inity)?\b)"
    rb"|\*+",  # Fortran fills a field with asterisks when the value overflows it
    re.IGNORECASE,
)
OMITTED_EXPONENT_LETTER = re.compile(rb"(?<=[\d.])(?=[+-])")
EXPONENT_LETTER_TRANSLATION = bytes.maketrans(b"dDqQ", b"eeee")
FIELD_SEPARATORS = b' \t\r\f,;|"'


def read_output_file(path: Path) -> bytes | mmap.mmap:
    """Return the content of a file in a run directory. A large file is memory-mapped."""
    try:
        with open(path, "rb", buffering=0) as file:
            if os.fstat(file.fileno()).st_size > MMAP_THRESHOLD_BYTES:
                return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            return file.read()
    except FileNotFoundError, IsADirectoryError, NotADirectoryError:
        raise OutputParseError(f"the run wrote no file {path.name}") from None


def compile_pattern(pattern: str) -> re.Pattern[bytes]:
    return re.compile(pattern.encode(), re.MULTILINE)


def parse_number(text: bytes) -> float:
    """Parse one field. Asterisks, and every spelling of NaN, give NaN."""
    field = text.strip(FIELD_SEPARATORS + b"\n")
    if not NUMBER_PATTERN.fullmatch(field):
        raise OutputParseError(f"{text.decode(errors='replace')[:40]!r} is not a number")
    if field.startswith(b"*") or b"#" in field or b"nan" in field.lower():
        return np.nan
    return float(OMITTED_EXPONENT_LETTER.sub(b"e", field.translate(EXPONENT_LETTER_TRANSLATION)))
