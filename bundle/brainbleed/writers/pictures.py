"""Pictures of a result: axial slices in the brain window, seen from the feet, with the bleeds outlined."""

import textwrap
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

from brainbleed.findings.lesions import format_ml, regions_of
from brainbleed.findings.midline_shift import MidlineShift
from brainbleed.findings.result import DISCLAIMER, EDITED, Result
from brainbleed.imaging.intensity import compand
from brainbleed.imaging.model_grid import ModelGrid
from brainbleed.imaging.scan import AIR_HU, Scan
from brainbleed.imaging.skull import head_outline
from brainbleed.labels import LABEL_COLORS, LABEL_NAMES

PIXEL_MM = 0.45
WINDOW_HU = (0, 90)
SCALE_BAR_MM = 50
KEY_SLICES = 3
MARGIN_MM = 22
FILL_ALPHA = 24
THUMBNAIL_PIXELS = 240
FALX_COLOR, SEPTUM_COLOR = "#ffffff", "#00e5ff"
DOUBTFUL_COLOR, DASH_PIXELS = (255, 80, 255), 4


def _windowed(scan: Scan, heights: tuple[float, float] | None) -> tuple[ModelGrid, np.ndarray]:
    grid, coarse = ModelGrid(scan.grid, PIXEL_MM, 0, heights), ModelGrid(scan.grid, 2.0, 5, scan.head_heights)
    head = np.argwhere(head_outline(coarse.from_scan(scan.hu, AIR_HU, compand), coarse.pixel_mm, MARGIN_MM))
    if len(head):
        grid.focus_on(coarse.to_patient(np.pad(head, ((0, 0), (1, 0)))))
    low, high = WINDOW_HU
    return grid, grid.from_scan(scan.hu, AIR_HU, lambda hu: (hu.clip(low, high) - low) * (255 / (high - low)), np.uint8)


def disagreement(scan: Scan, label: np.ndarray, mask: np.ndarray) -> Image.Image:
    """The slice where the two differ most, with the label outlined in green and the mask in red."""
    coarse = ModelGrid(scan.grid, 1.0, 0)
    height = coarse.slab_heights[coarse.labels_from_scan((label > 0) != (mask > 0)).sum((1, 2)).argmax()]
    grid, gray = _windowed(scan, (height, height))
    picture = np.stack([gray[0]] * 3, -1)
    for labels, color in ((label, (0, 255, 90)), (mask, (255, 40, 40))):
        inside = grid.labels_from_scan(labels)[0] > 0
        picture[ndimage.maximum_filter(inside, 3) & ~ndimage.minimum_filter(inside, 3)] = color
    return Image.fromarray(picture)


class SliceViews:
    """Every slice of a result, upright and cropped to the head. Index 0 is the lowest."""

    def __init__(self, result: Result) -> None:
        self.result = result
        grid, self.gray = _windowed(result.scan, result.scan.head_heights)
        self._grid = grid
        self.labels = grid.labels_from_scan(result.mask)
        self.doubtful = grid.labels_from_scan(result.doubtful_mask) > 0

    def __len__(self) -> int:
        return len(self.gray)

    def caption(self, index: int) -> str:
        sources = self._grid.source_slices
        name, count = ("Slice", len(self.result.scan.hu)) if sources else ("Axial reformat", len(self))
        return f"{name} {self.number(index)} of {count}"

    def number(self, index: int) -> int:
        """That of the source slice, or of the reformat if the scan is not stored as axial slices."""
        return int(sources[index][0] + 1) if (sources := self._grid.source_slices) else index + 1

    def index_at(self, position: Sequence[float] | np.ndarray) -> int:
        return int(self._grid.nearest_voxels(np.array([position]))[0][0])

    @cached_property
    def spots(self) -> list[dict[str, Any]]:
        """For each lesion and then each doubtful mark, the slices that show it: its box on each, and the best one."""
        result, spots, size = self.result, [], np.array(self.gray.shape[1:])
        for key, mask in (("lesions", result.mask), ("doubtful", result.doubtful_mask)):
            for region in regions_of(result[key], mask, result.scan.grid) if result[key] else ():
                indices, *in_plane = self._grid.nearest_voxels(result.scan.grid.to_patient(*region.voxels))
                boxes = {}
                for index in np.unique(indices).tolist():
                    shares = np.array(in_plane).T[indices == index] / size
                    boxes[index] = (100 * np.append(shares.min(0), np.ptp(shares, axis=0))).round(1).tolist()
                spots.append({"best": int(np.bincount(indices).argmax()), "boxes": boxes})
        return spots

    def key_slices(self, most: int = KEY_SLICES) -> list[int]:
        """Slices that show each lesion and doubtful mark, then others spread through the blood, or a normal head."""
        chosen: list[int] = []
        for spot in self.spots:
            if not set(chosen) & set(spot["boxes"]):
                chosen.append(spot["best"])
        areas = np.array([np.count_nonzero(plane) for plane in self.labels])
        if not areas.any():
            areas = np.array([np.count_nonzero((plane > 40) & (plane < 150)) for plane in self.gray]) + 1
        spread = np.searchsorted(np.cumsum(areas), np.array([0.5, 0.25, 0.8]) * areas.sum()).tolist()
        count = min(max(len(chosen) + -len(chosen) % KEY_SLICES, KEY_SLICES), most)
        return sorted(list(dict.fromkeys(chosen + [spot["best"] for spot in self.spots] + spread))[:count])

    def outlined(self, index: int) -> Image.Image:
        picture = self.scan_picture(index).convert("RGB")
        if overlay := self.overlay(index):
            picture.paste(colored := overlay.convert("RGBA"), (0, 0), colored)
        return picture

    def thumbnail(self) -> Image.Image:
        picture = self.outlined(self.spots[0]["best"] if self.spots else self.key_slices()[-1])
        picture.thumbnail((THUMBNAIL_PIXELS, THUMBNAIL_PIXELS))
        return picture

    def shift_picture(self, shift: MidlineShift) -> tuple[int, Image.Image]:
        """The slice that the midline shift was measured on, with the falx's line and the septum's."""
        picture = self.outlined(index := self.index_at(shift.septum_line.mean(0)))
        for line, color in ((shift.falx_line, FALX_COLOR), (shift.septum_line, SEPTUM_COLOR)):
            ImageDraw.Draw(picture).line(self._grid.indices(line)[:, :0:-1].ravel().tolist(), color, 2)
        return index, picture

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
        remarks = [f"Warning: {warning}" for warning in result.warnings] + [EDITED] * bool(result.edits)
        warnings = [line for remark in remarks for line in textwrap.wrap(remark, total_width // 9)]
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
            picture.paste(self.outlined(index), corner)
            draw.text((corner[0] + width / 2, top + height + 4), self.caption(index), "white", font, "ma")
        draw.text((12, picture.height - 22), f"brainbleed. {DISCLAIMER}", "#aaaaaa", ImageFont.load_default(13))
        return picture
