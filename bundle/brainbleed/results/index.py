"""``index.html``: the page of a whole output folder."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

from brainbleed.results.rows import Row
from brainbleed.writers.case_files import REPORT, THUMBNAIL

INDEX = "index.html"
FIRST = ("doubtful", "incomplete", "refused", "damaged")


def in_order_of_need(rows: Sequence[Row]) -> list[Row]:
    """Doubtful and incomplete scans first, then refusals, and then the others by their volume of blood."""

    def need(row: Row) -> tuple[int, float]:
        tags = _tags(row)
        return next((n for n, tag in enumerate(FIRST) if tag in tags), len(FIRST)), -(row.get("total_ml") or 0)

    return sorted(rows, key=need)


def link_to(case: str, file: str = REPORT) -> str:
    return f"./{quote(os.fsencode(case), safe='')}/{file}"


def index_page(root: Path, rows: Sequence[Row], is_served: bool = False) -> bytes:
    """A server makes a missing report when it is opened."""
    from brainbleed.writers.pages import render

    def has(row: Row, file: str) -> bool:
        return row["status"] == "done" and (root / row["case"] / file).is_file()

    studies: list[dict[str, Any]] = []
    for rank, row in enumerate(in_order_of_need(rows)):
        study = {key: value for key, value in row.items() if value not in (None, "") and key not in ("source", "model")}
        if has(row, REPORT) or (is_served and row["status"] == "done"):
            study["link"] = link_to(row["case"])
            if pictures := [file for file in (THUMBNAIL, "key_image.png") if has(row, file)]:
                study["picture"] = link_to(row["case"], pictures[0])
        studies.append(study | {"name": row.get("case") or row["input"], "rank": rank, "tags": _tags(row)})
    return render("index.html", name=root.resolve().name, studies=studies, is_served=is_served)


def _tags(row: Row) -> list[str]:
    flags = {"incomplete": row.get("complete") is False} | {
        key: row.get(key) for key in ("doubtful", "edited", "accepted")
    }
    return [tag for tag, is_set in flags.items() if is_set] or [row["status"]]
