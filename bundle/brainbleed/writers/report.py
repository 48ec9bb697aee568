"""Writes the report: one HTML page that needs no other file."""

import base64
import io
from pathlib import Path

import jinja2
from PIL import Image

from brainbleed.findings.result import DISCLAIMER, Result, format_ml
from brainbleed.labels import LABEL_COLORS, LABEL_NAMES
from brainbleed.writers.pictures import SliceViews

_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=jinja2.StrictUndefined
)
_TEMPLATES.filters["ml"] = format_ml


def write_report(path: Path, result: Result, views: SliceViews) -> None:
    slices = [
        {
            "caption": views.caption(index),
            "scan": _data_url(views.scan_picture(index), "jpeg", quality=82),
            "overlay": _data_url(overlay, "png") if (overlay := views.overlay(index)) else None,
        }
        for index in range(len(views))
    ]
    page = _TEMPLATES.get_template("report.html").render(
        result=dict(result),
        colors={name: f"rgb{LABEL_COLORS[label]}" for label, name in LABEL_NAMES.items()},
        slices=slices,
        key_slices=views.key_slices(),
        slice_at=views.index_at,
        disclaimer=DISCLAIMER,
    )
    path.write_text(page, encoding="utf-8", errors="replace")


def _data_url(picture: Image.Image, kind: str, **options: int) -> str:
    buffer = io.BytesIO()
    picture.save(buffer, kind, **options)
    return f"data:image/{kind};base64,{base64.b64encode(buffer.getvalue()).decode()}"
