"""Writes a study's report."""

from pathlib import Path

from brainbleed.findings.effects import describe_effects
from brainbleed.findings.result import EDITED, Result
from brainbleed.imaging.geometry import SliceGrid
from brainbleed.writers.pages import data_url, render
from brainbleed.writers.pictures import SliceViews

MOST_KEY_SLICES = 12


def write_report(path: Path, result: Result, views: SliceViews, case: str) -> None:
    slices = [
        {
            "caption": views.caption(index),
            "scan": data_url(views.scan_picture(index)),
            "overlay": data_url(overlay, "png") if (overlay := views.overlay(index)) else None,
        }
        for index in range(len(views))
    ]
    shift = None
    if result.effects and result.effects.shift:
        index, picture = views.shift_picture(result.effects.shift)
        shift = {"caption": views.caption(index), "picture": data_url(picture)}
    spots = [spot | {"numbers": sorted(map(views.number, spot["boxes"]))} for spot in views.spots]
    content = {"result": dict(result), "effects": describe_effects(result), "spacing": _spacing(result.scan.grid)}
    pictures = {"slices": slices, "key_slices": views.key_slices(MOST_KEY_SLICES), "spots": spots, "shift": shift}
    path.write_bytes(render("report.html", case=case, edited=EDITED, **content, **pictures))


def _spacing(grid: SliceGrid) -> str:
    gaps = grid.gaps if len(grid.gaps) else grid.extents
    least, most = (round(float(gap), 2) for gap in (gaps.min(), gaps.max()))
    return f"{least:.2g} to {most:.2g}" if most > 1.1 * least else f"{round(grid.slice_mm, 2):g}"
