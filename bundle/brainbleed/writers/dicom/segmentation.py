"""The DICOM Segmentation."""

from collections.abc import Mapping

import highdicom
import numpy as np
from highdicom import seg
from pydicom.dataset import Dataset
from pydicom.sr.codedict import codes

from brainbleed.errors import InputError
from brainbleed.findings.result import DISCLAIMER
from brainbleed.imaging.scan import Scan
from brainbleed.labels import LABEL_COLORS, LABEL_NAMES, SUBTYPES
from brainbleed.writers.dicom.source import SUBTYPE_CODES, new_series


def build_segmentation(
    scan: Scan,
    mask: np.ndarray,
    sources: list[Dataset],
    title: str,
    model: Mapping[str, str],
    algorithm_type: str = "AUTOMATIC",
) -> seg.Segmentation:
    """A segment for each subtype, numbered as in the mask, with a frame on every source slice, also if empty."""
    labels = [label for label in LABEL_NAMES if label <= max(mask.max(), *SUBTYPES)]
    algorithm = highdicom.AlgorithmIdentificationSequence(
        f"brainbleed {model['name']}"[:64], codes.DCM.ArtificialIntelligence, model["version"]
    )
    descriptions = [
        seg.SegmentDescription(
            segment_number=label,
            segment_label=f"{LABEL_NAMES[label].capitalize()} hemorrhage",
            segmented_property_category=codes.SCT.MorphologicallyAbnormalStructure,
            segmented_property_type=SUBTYPE_CODES[label],
            algorithm_type=algorithm_type,
            algorithm_identification=algorithm,
            tracking_id=LABEL_NAMES[label],
            tracking_uid=highdicom.UID(),
            anatomic_regions=[codes.SCT.Head],
            display_color=highdicom.color.CIELabColor.from_rgb(*LABEL_COLORS[label]),
        )
        for label in labels
    ]
    segmentation = seg.Segmentation(
        source_images=sources,
        pixel_array=_in_source_order(mask, scan.dicom_frames, sources),
        segmentation_type=seg.SegmentationTypeValues.BINARY,
        segment_descriptions=descriptions,
        omit_empty_frames=False,
        content_label="HEMORRHAGE",
        content_description=DISCLAIMER,
        **new_series(0, title),
    )
    if scan.limitations:
        segmentation.ImageComments = " ".join(scan.limitations)
    return segmentation


def _in_source_order(mask: np.ndarray, frames: list[int | None], sources: list[Dataset]) -> np.ndarray:
    """The mask with a plane for each source file, or for each frame of a multi-frame file."""
    if frames[0] is None:
        return mask
    if len(sources) > 1 or len(frames) < int(sources[0].NumberOfFrames):
        raise InputError("--dicom needs a multi-frame series to be one file that holds each slice once")
    return mask[np.argsort(np.array(frames))]
