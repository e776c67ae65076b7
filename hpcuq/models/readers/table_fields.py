"""Splitting one line of a simulator's table into fields, and classifying them.

The *shape* of a line has one letter per field. It is the same for all lines that differ only in their digits, so it
is computed once for each such group (`table_lines.py`).
"""

import re

from hpcuq.models.readers.parsing import NUMBER_PATTERN

NUMBER = "N"  # finite or not
TEXT = "T"  # anything else, such as a date or an empty field
OVERFLOW = "*"  # only in a line of nothing but asterisks, which can be a row or a rule

COMMENT_LINE = re.compile(rb"\s*(?:#(?![#N]\S*[\s,;|]+[-+.\d])|[%!]|//)")
MESSAGE_WORDS = rb"(?:warn(?:ings?)?|caution|notice|note|info|error|restart(?:ed|ing)?)\b"
# A bare "error" or "note" can be the first field of a row.
MESSAGE_START = re.compile(rb"\s*(?:[*<\[]+\s*%b|%b\s*:|warning\s)" % (MESSAGE_WORDS, MESSAGE_WORDS), re.IGNORECASE)
MESSAGE_ANYWHERE = re.compile(rb"\b" + MESSAGE_WORDS, re.IGNORECASE)

DATE_PATTERN = re.compile(rb"\d+(?:-\d+)+|\d+([-/.])\w+\1\d+(?:[T_ ]\d.*)?|\d+:\d+.*")
# A field that starts like a number, or that stands for a missing one.
MALFORMED_PATTERN = re.compile(
    rb"[-+.]*\d\S*|\?+|#?n/?a\b.*|null|none|undef\w*|missing|err(?:or)?|fail\w*|diverg\w*|(?:ov|und)erflow",
    re.IGNORECASE,
)
_DECIMAL_COMMA_NUMBER = rb"[+-]?\d+(?:,\d+)?(?:[eE][+-]?\d+)?"
DECIMAL_COMMA_LINE = re.compile(rb"\s*(?:%b(?:\s*;\s*|\s+))+%b[\s;]*" % (_DECIMAL_COMMA_NUMBER, _DECIMAL_COMMA_NUMBER))
NAN_PAYLOAD = re.compile(rb"(?<=nan)\(\w*\)", re.IGNORECASE)
BRACKETS_TO_SPACES = bytes.maketrans(b'()[]{}"', b" " * 7)
WORD = re.compile(rb'"[^"]*"|\S+')


def split_fields(line: bytes) -> list[bytes]:
    """Split at `;`, `,`, `|`, tabs or else spaces. Each component of a vector, and each fused number, is a field."""
    line = NAN_PAYLOAD.sub(b"", line)
    if b"," in line and DECIMAL_COMMA_LINE.fullmatch(line):
        line = line.replace(b",", b".")
    delimiter = find_delimiter(line)
    if delimiter is None:
        return [field for word in WORD.findall(line) for field in _split_cell(word)]
    cells = split_cells(line.strip(b" \t|"), delimiter)
    if delimiter == b"\t":  # several tabs align the columns
        cells = [cell for cell in cells if cell.strip()]
    fields = []
    for cell in cells:
        is_decimal_comma = delimiter == b";" and re.fullmatch(_DECIMAL_COMMA_NUMBER, cell.strip())
        fields += _split_cell(cell.replace(b",", b".") if is_decimal_comma else cell) if cell.strip() else [b""]
    while fields and not fields[-1]:
        fields.pop()
    return fields


def find_delimiter(line: bytes) -> bytes | None:
    """Return the first of `;`, `|`, `,` and a tab that is outside quotes, or None for white space."""
    unquoted_line = re.sub(rb'"[^"]*"', b"x", line).strip()
    return next((delimiter for delimiter in (b";", b"|", b",", b"\t") if delimiter in unquoted_line), None)


def split_cells(line: bytes, delimiter: bytes) -> list[bytes]:
    """Split at each `delimiter` that is outside quotes."""
    if b'"' not in line:
        return line.split(delimiter)
    return re.split(re.escape(delimiter) + rb'(?=(?:[^"]*"[^"]*")*[^"]*$)', line)


def compute_shape(line: bytes) -> str:
    """Return the kind of each field. A blank line has the shape "", and a comment or a message is one text field."""
    if MESSAGE_START.match(line) or COMMENT_LINE.match(line):
        return TEXT
    return classify_fields(split_fields(line))


def classify_fields(fields: list[bytes]) -> str:
    shape = "".join(NUMBER if NUMBER_PATTERN.fullmatch(field) else TEXT for field in fields)
    is_asterisks = [bool(field) and not field.strip(b"*") for field in fields]
    if all(is_asterisks):
        return OVERFLOW * len(fields)
    if TEXT in shape:  # as in "*** step halved ***"
        return "".join(TEXT if is_marker else kind for kind, is_marker in zip(shape, is_asterisks))
    return shape


def is_malformed_number(field: bytes) -> bool:
    return bool(MALFORMED_PATTERN.fullmatch(field)) and not NUMBER_PATTERN.fullmatch(field)


def list_heading_splits(line: bytes) -> list[list[str]]:
    """Return each plausible way to split a header line into headings."""
    line = line.lstrip(b"#%! \t").rstrip()
    splits = [split_cells(line.strip(b"|"), delimiter) for delimiter in (b",", b";", b"|", b"\t")]
    splits += [[cell for cell in cells if cell.strip()] for cells in splits]
    splits += [line.split(), WORD.findall(line), re.split(rb"\s{2,}", line)]
    return [[cell.decode(errors="replace").strip(' \t"') for cell in cells] for cells in splits]


def _split_cell(cell: bytes) -> list[bytes]:
    """Return the numbers in a cell that contains nothing else. Any other cell is one field."""
    words = re.sub(rb"[,;|]", b" ", cell).translate(BRACKETS_TO_SPACES).split()
    numbers = []
    for word in words:
        if NUMBER_PATTERN.fullmatch(word):
            numbers.append(word)
        elif DATE_PATTERN.fullmatch(word) or NUMBER_PATTERN.sub(b"", word):
            return [cell.strip().strip(b'"')]
        else:  # Fortran's fixed-width fields can touch, as in 3.0-1.0
            numbers += NUMBER_PATTERN.findall(word)
    return numbers
