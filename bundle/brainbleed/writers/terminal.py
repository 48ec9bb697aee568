"""The short table that the terminal shows."""

from collections.abc import Sequence
from pathlib import Path

from brainbleed.result import Result, format_ml

MAX_ROWS = 8


def describe(result: Result, folder: Path) -> str:
    lines = [f"{folder.name}: {result.finding}"]
    if result.lesions:
        rows = [["subtype", "side", "mL", "slices", "confidence"]] + [
            [item.subtype, item.side, format_ml(item.volume_ml), "{}-{}".format(*item.slices), f"{item.confidence:.2f}"]
            for item in result.lesions[:MAX_ROWS]
        ]
        lines += align(rows, text_columns=2)
    if len(result.lesions) > MAX_ROWS:
        lines.append(f"and {len(result.lesions) - MAX_ROWS} smaller")
    if others := result.scan.series.get("others"):
        lines.append(f"Series used: {result.scan.series['description']!r}, the best of {len(others) + 1}")
    lines += [f"Warning: {warning}" for warning in result.warnings]
    lines.append(f"Files: {folder}")
    if (folder / "report.html").exists():
        lines += [f"Picture: {folder / 'key_image.png'}", f"Report: {folder / 'report.html'}"]
    return "\n  ".join(lines).encode(errors="backslashreplace").decode()


def align(rows: Sequence[Sequence[str]], text_columns: int) -> list[str]:
    """Lines of a table. The first ``text_columns`` are flush left and the others flush right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join(cell.ljust(widths[n]) if n < text_columns else cell.rjust(widths[n]) for n, cell in enumerate(row))
        for row in rows
    ]
