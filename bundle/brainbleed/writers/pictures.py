"""Pictures of a result: axial slices in the brain window, seen from the feet, with the bleeds outlined."""

import textwrap

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

from brainbleed.findings.result import DISCLAIMER, Result, format_ml
from brainbleed.imaging.intensity import compand
from brainbleed.imaging.model_grid import ModelGrid
from brainbleed.imaging.scan import AIR_HU
from brainbleed.imaging.skull import head_outline
from brainbleed.labels import LABEL_COLORS, LABEL_NAMES

PIXEL_MM = 0.45
WINDOW_HU = (0, 90)
SCALE_BAR_MM = 50
KEY_SLICES = 3
MARGIN_MM = 22
FILL_ALPHA = 24
DOUBTFUL_COLOR, DASH_PIXELS = (255, 80, 255), 4


class SliceViews:
    """Every slice of a result, upright and cropped to the head. Index 0 is the lowest."""

    def __init__(self, result: Result) -> None:
        self.result = result
        self._grid = grid = ModelGrid(result.scan.grid, PIXEL_MM, 0, result.scan.head_heights)
        coarse = ModelGrid(result.scan.grid, 2.0, 5, result.scan.head_heights)
        head = np.argwhere(head_outline(coarse.from_scan(result.scan.hu, AIR_HU, compand), coarse.pixel_mm, MARGIN_MM))
        if len(head):
            grid.focus_on(coarse.to_patient(np.pad(head, ((0, 0), (1, 0)))))
        low, high = WINDOW_HU
        self.gray = grid.from_scan(
            result.scan.hu, AIR_HU, lambda hu: (hu.clip(low, high) - low) * (255 / (high - low)), np.uint8
        )
        self.labels = grid.labels_from_scan(result.mask)
        self.doubtful = grid.labels_from_scan(result.doubtful_mask) > 0

    def __len__(self) -> int:
        return len(self.gray)

    def caption(self, index: int) -> str:
        sources = self._grid.source_slices
        return (
            f"Slice {sources[index][0] + 1} of {len(self.result.scan.hu)}"
            if sources
            else f"Axial reformat {index + 1} of {len(self)}"
        )

    def index_at(self, position: list[float]) -> int:
        numbers = np.broadcast_to(np.arange(len(self))[:, None, None], self.gray.shape)
        return int(self._grid.values_at(numbers, np.array([position]))[0])

    def key_slices(self) -> list[int]:
        """The slice with the most of each subtype, then others spread through the blood, or through a normal head."""
        areas = np.array([np.count_nonzero(plane) for plane in self.labels])
        by_volume = sorted(LABEL_NAMES, key=lambda label: -self.result.volume_ml[LABEL_NAMES[label]])
        largest = (
            [int(area.argmax()) for label in by_volume if (area := (self.labels == label).sum((1, 2))).any()]
            if areas.any()
            else [self.index_at(mark.center_lps_mm) for mark in self.result.doubtful]
        )
        if not areas.any():
            areas = np.array([np.count_nonzero((plane > 40) & (plane < 150)) for plane in self.gray]) + 1
        spread = np.searchsorted(np.cumsum(areas), np.array([0.5, 0.25, 0.8]) * areas.sum()).tolist()
        return sorted(list(dict.fromkeys(largest + spread))[:KEY_SLICES])

    def scan_picture(self, index: int) -> Image.Image:
        """The slice with its left and right marks and a scale bar."""
        picture = Image.fromarray(self.gray[index]).copy()
        draw, (width, height) = ImageDraw.Draw(picture), picture.size
        style = {"fill": 255, "font": ImageFont.load_default(16), "stroke_width": 2, "stroke_fill": 0}
        right, left = "RL" if self.result.scan.is_oriented else "??"
        draw.text((6, 6), right, anchor="lt", **style)  # type: ignore[arg-type]
        draw.text((width - 6, 6), left, anchor="rt", **style)  # type: ignore[arg-type]
        start = width - 8 - round(SCALE_BAR_MM / PIXEL_MM)
        draw.rectangle((start - 1, height - 10, width - 8, height - 6), fill=255, outline=0)
        draw.text((width - 8, height - 14), f"{SCALE_BAR_MM // 10} cm", anchor="rb", **style)  # type: ignore[arg-type]
        return picture

    def overlay(self, index: int) -> Image.Image | None:
        """The outlines on a clear ground, dashed for a doubtful mark. None for a slice without any."""
        labels, doubtful = self.labels[index], self.doubtful[index]
        if not (labels.any() or doubtful.any()):
            return None
        widened = np.where(labels > 0, labels, ndimage.maximum_filter(labels, 3))
        is_inner = (ndimage.minimum_filter(labels, 3) == labels) & (labels > 0)
        colors = np.where(is_inner, labels + len(LABEL_COLORS), widened).astype(np.uint8)
        is_dash = np.indices(labels.shape).sum(0) // DASH_PIXELS % 2 == 0
        rim = ndimage.maximum_filter(doubtful, 7) & ~ndimage.maximum_filter(doubtful, 3)
        colors[rim & is_dash & (colors == 0)] = 2 * len(LABEL_COLORS) + 1
        picture = Image.fromarray(colors)
        palette = [(0, 0, 0, 0), *((*color, alpha) for alpha in (255, FILL_ALPHA) for color in LABEL_COLORS.values())]
        picture.putpalette([value for color in (*palette, (*DOUBTFUL_COLOR, 255)) for value in color], "RGBA")
        return picture

    def key_image(self) -> Image.Image:
        """The key slices side by side, under the finding, the legend and any warning."""
        result, indices, (height, width) = self.result, self.key_slices(), self.gray.shape[1:]
        total_width = max(width * len(indices), 900)
        warnings = [
            line for warning in result.warnings for line in textwrap.wrap(f"Warning: {warning}", total_width // 9)
        ]
        top = 50 + 26 * bool(result.lesions or result.doubtful) + 22 * len(warnings)
        picture = Image.new("RGB", (total_width, top + height + 56))
        draw, font = ImageDraw.Draw(picture), ImageFont.load_default(16)
        draw.text((12, 10), result.finding, "white", ImageFont.load_default(26))
        left = 12.0
        legend = {
            f"{name} {format_ml(result.volume_ml[name])} mL": LABEL_COLORS[label]
            for label, name in LABEL_NAMES.items()
            if result.volume_ml[name]
        }
        for text, color in (legend | ({"doubtful (dashed)": DOUBTFUL_COLOR} if result.doubtful else {})).items():
            draw.rectangle((left, 51, left + 12, 63), color)
            draw.text((left + 18, 47), text, "white", font)
            left += draw.textlength(text, font) + 34
        for number, line in enumerate(warnings):
            draw.text((12, top - 22 * (len(warnings) - number)), line, "#ffd75e", font)
        for number, index in enumerate(indices):
            corner = (total_width - width * len(indices)) // 2 + number * width, top
            picture.paste(self.scan_picture(index), corner)
            if overlay := self.overlay(index):
                picture.paste(colored := overlay.convert("RGBA"), corner, colored)
            draw.text((corner[0] + width / 2, top + height + 4), self.caption(index), "white", font, "ma")
        draw.text((12, picture.height - 22), f"brainbleed. {DISCLAIMER}", "#aaaaaa", ImageFont.load_default(13))
        return picture
