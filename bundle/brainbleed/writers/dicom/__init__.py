"""Writes the DICOM objects, which join the source's study."""

from pathlib import Path

from PIL import Image

from brainbleed.findings.result import Result
from brainbleed.privacy import quiet_headers
from brainbleed.writers.dicom.key_image import build_key_image
from brainbleed.writers.dicom.measurement_report import build_measurement_report
from brainbleed.writers.dicom.segmentation import build_segmentation
from brainbleed.writers.dicom.source import Origin


def write_dicom(folder: Path, result: Result, key_image: Image.Image) -> None:
    with quiet_headers():
        origin = Origin(
            result.scan, result.mask, {key: result[key] for key in result if key not in ("source", "identifiers")}
        )
        made = "SEMIAUTOMATIC" if result.edits else "AUTOMATIC"
        segmentation = build_segmentation(origin, result.title, result.model, made, result.limitations)
        objects = {
            "seg.dcm": segmentation,
            "sr.dcm": build_measurement_report(result, origin, segmentation),
            "key_image.dcm": build_key_image(result, origin, key_image),
        }
        for name, dataset in objects.items():
            dataset.save_as(folder / name, enforce_file_format=True)
