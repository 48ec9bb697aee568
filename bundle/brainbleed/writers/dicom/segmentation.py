"""The DICOM Segmentation."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import highdicom
import numpy as np
from highdicom import seg
from pydicom.dataelem import DataElement
from pydicom.dataset import Dataset
from pydicom.sr.codedict import codes

from brainbleed.errors import InputError
from brainbleed.findings.result import DISCLAIMER
from brainbleed.labels import LABEL_COLORS, LABEL_NAMES
from brainbleed.writers.dicom.source import SUBTYPE_CODES, Origin, shallow_copy

NOTHING = "none"


def build_segmentation(
    origin: Origin, title: str, model: Mapping[str, str], algorithm_type: str, limitations: Sequence[str]
) -> seg.Segmentation:
    """A segment for each subtype that is there, with a frame on each slice that has it.

    A SEG cannot be empty, so one without blood has a background segment called ``title``, and one blank frame.
    """
    scan, mask = origin.scan, origin.mask
    areas = np.array([np.count_nonzero(plane) for plane in mask])
    labels = np.flatnonzero(np.bincount(mask[areas > 0].ravel(), minlength=1)[1:]) + 1
    numbers = np.zeros(max(LABEL_NAMES) + 1, np.uint8)
    numbers[labels] = np.arange(len(labels)) + 1
    algorithm = highdicom.AlgorithmIdentificationSequence(
        f"brainbleed {model['name']}"[:64], codes.DCM.ArtificialIntelligence, model["version"]
    )
    common: dict[str, Any] = {
        "algorithm_type": algorithm_type,
        "algorithm_identification": algorithm,
        "anatomic_regions": [codes.SCT.Head],
    }
    descriptions = [
        seg.SegmentDescription(
            number, **_description(label, title), tracking_uid=origin.uid(f"segment {label}"), **common
        )
        for number, label in enumerate(labels.tolist() or [0], 1)
    ]
    used = np.flatnonzero(areas) if areas.any() else np.array([len(mask) // 2])
    # Readers take each frame to be as thick as this, and the source's own tag is often wrong.
    spacing = round(float(np.average(scan.grid.extents[used], weights=areas[used] if areas.any() else None)), 5)
    pixel_mm = [round(float(mm), 7) for mm in scan.grid.pixel_mm]
    thickness = spacing if scan.grid.thickness is None else float(scan.grid.thickness[used[0]])
    sources, planes = _sources_and_planes(origin, used)
    segmentation = seg.Segmentation(
        source_images=sources,
        pixel_array=numbers[planes],
        segmentation_type=seg.SegmentationTypeValues.BINARY,
        segment_descriptions=descriptions,
        omit_empty_frames=bool(areas.any()),
        content_label="HEMORRHAGE",
        content_description=DISCLAIMER,
        **origin.new_series(0, title),
    )
    measures = segmentation.SharedFunctionalGroupsSequence[0]
    measures.PixelMeasuresSequence = highdicom.PixelMeasuresSequence(pixel_mm, thickness, spacing)
    segmentation.ReferencedSeriesSequence = _referenced_series(origin.sources)
    if limitations:
        segmentation.ImageComments = " ".join(limitations)
    return segmentation


def _description(label: int, title: str) -> dict[str, Any]:
    if not label:
        return {
            "segment_label": title[:64],
            "segmented_property_category": codes.SCT.SpatialAndRelationalConcept,
            "segmented_property_type": codes.DCM.Background,
            "tracking_id": NOTHING,
        }
    return {
        "segment_label": f"{LABEL_NAMES[label].capitalize()} hemorrhage",
        "segmented_property_category": codes.SCT.MorphologicallyAbnormalStructure,
        "segmented_property_type": SUBTYPE_CODES[label],
        "tracking_id": LABEL_NAMES[label],
        "display_color": highdicom.color.CIELabColor.from_rgb(*LABEL_COLORS[label]),
    }


def _sources_and_planes(origin: Origin, used: np.ndarray) -> tuple[list[Dataset], np.ndarray]:
    """The files of the slices ``used`` with a plane for each, or a multi-frame file with one for each frame."""
    first, frames = origin.sources[0], origin.scan.dicom_frames
    if frames[0] is not None:
        if len(origin.sources) > 1 or len(frames) < int(first.NumberOfFrames):
            raise InputError("a multi-frame series has to be one file that holds each slice once")
        return [first], origin.mask[np.argsort(np.array(frames))]
    sources = []
    for index in used:
        # highdicom takes the patient from the first source, and wants all to be of one series.
        sources.append(source := shallow_copy(first))
        for keyword in ("SOPInstanceUID", "ImagePositionPatient"):
            source[keyword] = origin.sources[index][keyword]
        source["SliceThickness"] = DataElement("SliceThickness", "DS", round(origin.scan.grid.slice_mm, 3))
    return sources, origin.mask[used]


def _referenced_series(sources: list[Dataset]) -> list[Dataset]:
    instances = defaultdict(list)
    for source in sources:
        instance = Dataset()
        instance.ReferencedSOPClassUID, instance.ReferencedSOPInstanceUID = source.SOPClassUID, source.SOPInstanceUID
        instances[source.SeriesInstanceUID].append(instance)
    references = []
    for series_uid, listed in instances.items():
        references.append(series := Dataset())
        series.SeriesInstanceUID, series.ReferencedInstanceSequence = series_uid, listed
    return references
