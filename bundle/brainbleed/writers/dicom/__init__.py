"""Writes the DICOM objects, which join the source's study."""

import warnings
from pathlib import Path

from PIL import Image

from brainbleed.findings.result import Result
from brainbleed.writers.dicom.key_image import build_key_image
from brainbleed.writers.dicom.measurement_report import build_measurement_report
from brainbleed.writers.dicom.segmentation import build_segmentation
from brainbleed.writers.dicom.source import conforming_sources


def write_dicom(folder: Path, result: Result, key_image: Image.Image) -> None:
    with warnings.catch_warnings():
        # The libraries warn about irregular values in the source's header, and quote the patient's name.
        warnings.filterwarnings("ignore", module="pydicom|highdicom")
        sources = conforming_sources(result.scan)
        segmentation = build_segmentation(
            result.scan, result.mask, sources, f"brainbleed: {result.finding}", result.model
        )
        objects = {
            "seg.dcm": segmentation,
            "sr.dcm": build_measurement_report(result, sources, segmentation),
            "key_image.dcm": build_key_image(result, sources[0], key_image),
        }
        for name, dataset in objects.items():
            dataset.save_as(folder / name, enforce_file_format=True)
