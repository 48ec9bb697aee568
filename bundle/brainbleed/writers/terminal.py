"""The short table that the terminal shows."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TextIO

from tqdm import tqdm

from brainbleed.findings.result import format_ml

MAX_ROWS = 8


def describe(result: Mapping[str, Any], folder: Path, is_earlier: bool = False) -> str:
    """``result`` is the content of ``result.json``."""
    lesions, series = result["lesions"], result["series"]
    lines = [f"{folder.name}: {result['finding']}" + " (skipped: finished earlier)" * is_earlier]
    if lesions:
        rows = [["subtype", "side", "mL", "slices", "confidence"]] + [_row(**item) for item in lesions[:MAX_ROWS]]
        lines += align(rows, text_columns=2)
    if len(lesions) > MAX_ROWS:
        lines.append(f"and {len(lesions) - MAX_ROWS} smaller")
    if doubtful := result.get("doubtful"):
        lines.append("Doubtful, and not counted:")
        lines += align([_row(**item) for item in doubtful[:MAX_ROWS]], text_columns=2)
    if others := series.get("others"):
        lines.append(f"Series used: {series['description']!r}, the best of {len(others) + 1}")
    lines += [f"Warning: {warning}" for warning in result["warnings"]]
    lines.append(f"Files: {folder}")
    if (folder / "report.html").exists():
        lines += [f"Picture: {folder / 'key_image.png'}", f"Report: {folder / 'report.html'}"]
    return "\n  ".join(lines)


def show(text: str, stream: TextIO) -> None:
    """Prints above any progress bar. A character that the stream cannot take is escaped."""
    encoding = getattr(stream, "encoding", None) or "utf-8"
    tqdm.write(text.encode(encoding, "backslashreplace").decode(encoding), stream)


def _row(subtype: str, side: str, volume_ml: float, slices: list[int], confidence: float, **_: Any) -> list[str]:
    return [subtype, side, format_ml(volume_ml), "{}-{}".format(*slices), f"{confidence:.2f}"]


def align(rows: Sequence[Sequence[str]], text_columns: int) -> list[str]:
    """Lines of a table. The first ``text_columns`` are flush left and the others flush right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join(cell.ljust(widths[n]) if n < text_columns else cell.rjust(widths[n]) for n, cell in enumerate(row))
        for row in rows
    ]
