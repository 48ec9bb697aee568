"""Reads a CSV file as spreadsheets save it."""

import csv
import re
from collections.abc import Sequence
from pathlib import Path

from brainbleed.errors import InputError


def column_key(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading).lower()


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path}: it is not UTF-8 text; save it as UTF-8") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def read_table(path: Path, required: Sequence[str]) -> list[tuple[int, dict[str, str]]]:
    """The line number and cells of each row below the header, which is the first row with the required columns.

    Cells are keyed by :func:`column_key`. Titles above the header, empty rows and repeated headers are passed over.
    """
    lines = read_text(path).splitlines(keepends=True)
    wanted = [column_key(name) for name in required]
    for delimiter in ",;\t|":
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        try:
            rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
        except csv.Error as error:
            raise InputError(f"{path}, line {reader.line_num}: {error}") from None
        for index, (_, cells) in enumerate(rows):
            header = [column_key(cell) for cell in cells]
            if set(wanted) <= set(header):
                if repeated := [name for name in wanted if header.count(name) > 1]:
                    raise InputError(f"{path}: it has two columns called {repeated[0]}")
                body = [(line, row) for line, row in rows[index + 1 :] if any(row) and row != cells]
                return [(line, dict(zip(header, row + [""] * len(header), strict=False))) for line, row in body]
    raise InputError(f"{path}: no row has the column names {', '.join(required)}")
