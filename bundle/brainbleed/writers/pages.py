"""Renders the HTML pages. Each is one file that loads nothing from elsewhere, and text in it stays text."""

import base64
import io
from pathlib import Path
from typing import Any

import jinja2
from PIL import Image

from brainbleed.findings.lesions import format_ml
from brainbleed.findings.location import in_words
from brainbleed.findings.result import DISCLAIMER
from brainbleed.labels import LABEL_COLORS, LABEL_NAMES

_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
)
_TEMPLATES.filters |= {"ml": format_ml, "in_words": in_words}
_TEMPLATES.globals |= {
    "disclaimer": DISCLAIMER,
    "colors": {name: f"rgb{LABEL_COLORS[label]}" for label, name in LABEL_NAMES.items()},
}


def render(template: str, **content: Any) -> bytes:
    return _TEMPLATES.get_template(template).render(**content).encode(errors="replace")


def data_url(picture: Image.Image, kind: str = "jpeg") -> str:
    buffer = io.BytesIO()
    picture.save(buffer, kind, quality=82)
    return f"data:image/{kind};base64,{base64.b64encode(buffer.getvalue()).decode()}"
