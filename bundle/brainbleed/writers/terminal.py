"""The short table that the terminal shows."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TextIO

from tqdm import tqdm

from brainbleed.findings.effects import describe_effects
from brainbleed.findings.lesions import format_ml
from brainbleed.findings.location import in_words

MAX_ROWS = 8


def describe(result: Mapping[str, Any], folder: Path, is_earlier: bool = False) -> str:
    """``result`` is the content of ``result.json``."""
    lesions, series = result["lesions"], result["series"]
    lines = [f"{folder.name}: {result['finding']}" + " (skipped: finished earlier)" * is_earlier]
    if lesions:
        rows = [["subtype", "side", "location", "mL", "slices", "confidence"]] + [
            _row(**item) for item in lesions[:MAX_ROWS]
        ]
        lines += align(rows, text_columns=3)
    if len(lesions) > MAX_ROWS:
        lines.append(f"and {len(lesions) - MAX_ROWS} smaller")
    if doubtful := result.get("doubtful"):
        lines.append("Doubtful, and not counted:")
        lines += align([_row(**item) for item in doubtful[:MAX_ROWS]], text_columns=3)
    lines += [f"{name}: {text}" for name, text in describe_effects(result).items()]
    lines += [f"Changed by a person: {edit}" for edit in result.get("edits", ())]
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


def _row(subtype: str, side: str, volume_ml: float, slices: list[int], confidence: float, **more: Any) -> list[str]:
    return [
        subtype,
        side,
        in_words(more.get("location")),
        format_ml(volume_ml),
        "{}-{}".format(*slices),
        f"{confidence:.2f}",
    ]


def align(rows: Sequence[Sequence[str]], text_columns: int) -> list[str]:
    """Lines of a table. The first ``text_columns`` are flush left and the others flush right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join(cell.ljust(widths[n]) if n < text_columns else cell.rjust(widths[n]) for n, cell in enumerate(row))
        for row in rows
    ]


def describe_comparison(comparison: Mapping[str, Any]) -> str:
    total, hours = comparison["volumes"]["total"], comparison["interval_hours"]
    lines = [
        f"{side.title() + ':':7} {name}: {comparison[side]}"
        for side, name in zip(("before", "after"), comparison["names"], strict=True)
    ]
    if hours is not None:
        lines.append(f"Interval: {hours:.1f} hours" if hours < 72 else f"Interval: {hours / 24:.1f} days")
    named = {
        name: row for name, row in comparison["volumes"].items() if row is total or row["before_ml"] or row["after_ml"]
    }
    heads = ["before mL", "after mL", "change mL", "change"]
    lines += ["", *align([["", *heads], *([name, *_change(row)] for name, row in named.items())], 1)]
    if lesions := comparison["lesions"]:
        rows = [
            [each["subtype"], each["side"], in_words(each["location"]), each["status"], *_change(each)]
            for each in lesions
        ]
        lines += ["", *align([["lesion", "side", "location", "status", *heads], *rows], 4)]
    if total["before_ml"]:
        lines += ["", f"Growth of more than 6 mL or 33%: {'yes' if total['is_expansion'] else 'no'}."]
    if (repeat := total["repeat_ml"]) is not None:
        lines.append(f"Scanning the same bleed again can by itself move the total by about {repeat:.1f} mL.")
    return "\n".join([*lines, *(f"Warning: {warning}" for warning in comparison["warnings"])])


def _change(row: Mapping[str, Any]) -> list[str]:
    percent = f"{row['change_percent']:+.0f}%" if row["before_ml"] else ""
    return [format_ml(row["before_ml"]), format_ml(row["after_ml"]), f"{row['change_ml']:+.1f}", percent]
