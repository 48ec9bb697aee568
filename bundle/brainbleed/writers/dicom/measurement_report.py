"""The TID 1500 measurement report."""

from typing import Any

import highdicom
from highdicom import seg, sr
from pydicom.dataset import Dataset
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code
from pydicom.uid import generate_uid

from brainbleed.findings.lesions import Lesion
from brainbleed.findings.result import DISCLAIMER, Result
from brainbleed.labels import LABEL_NAMES, LABEL_VALUES
from brainbleed.writers.dicom.source import SUBTYPE_CODES, new_series

MILLILITER = Code("mL", "UCUM", "milliliter")
MILLIMETER = Code("mm", "UCUM", "millimeter")
HOUNSFIELD = Code("[hnsf'U]", "UCUM", "Hounsfield unit")
QUALITATIVE_EVALUATIONS = Code("C0034375", "UMLS", "Qualitative Evaluations")
# DICOM's own lists have no code for these two.
THICKNESS = Code("THICKNESS", "99BRAINBLEED", "Greatest thickness")
ABC2 = Code("ABC2", "99BRAINBLEED", "ABC/2 volume estimate")
PERCENT = Code("%", "UCUM", "percent")
CT_HEAD = Code("24725-4", "LN", "CT Head")
SIDES = {"left": codes.SCT.Left, "right": codes.SCT.Right, "bilateral": codes.SCT.Bilateral}


def build_measurement_report(result: Result, sources: list[Dataset], segmentation: seg.Segmentation) -> Dataset:
    """A volumetric group for each segment, also an empty one, then a group for each lesion."""
    groups: list[Any] = [
        *(_segment_group(result, sources[0], segmentation, number) for number in segmentation.segment_numbers),
        *(_lesion_group(lesion, number) for number, lesion in enumerate(result.lesions, 1)),
    ]
    device = sr.DeviceObserverIdentifyingAttributes(generate_uid(entropy_srcs=[result.model["sha256"]]), "brainbleed")
    content = sr.MeasurementReport(
        observation_context=sr.ObservationContext(observer_device_context=sr.ObserverContext(codes.DCM.Device, device)),
        procedure_reported=CT_HEAD,
        imaging_measurements=groups,
        title=codes.DCM.ImagingMeasurementReport,
    )
    content[0].ContentSequence.append(_remarks(result))
    return sr.ComprehensiveSR(
        evidence=[*sources, segmentation],
        content=content[0],
        is_complete=True,
        **new_series(1, f"brainbleed report: {result.finding}"),
    )


def _segment_group(
    result: Result, source: Dataset, segmentation: seg.Segmentation, number: int
) -> sr.VolumetricROIMeasurementsAndQualitativeEvaluations:
    description = segmentation.get_segment_description(number)
    return sr.VolumetricROIMeasurementsAndQualitativeEvaluations(
        tracking_identifier=sr.TrackingIdentifier(description.tracking_uid, description.tracking_id),
        referenced_segment=sr.ReferencedSegment(
            segmentation.SOPClassUID,
            segmentation.SOPInstanceUID,
            number,
            source_series=sr.SourceSeriesForSegmentation(source.SeriesInstanceUID),
        ),
        finding_type=SUBTYPE_CODES[number],
        measurements=[sr.Measurement(codes.SCT.Volume, result.volume_ml[LABEL_NAMES[number]], MILLILITER)],
    )


def _lesion_group(lesion: Lesion, number: int) -> sr.MeasurementsAndQualitativeEvaluations:
    measurements = [
        sr.Measurement(codes.SCT.Volume, lesion.volume_ml, MILLILITER),
        sr.Measurement(codes.DCM.MeanAttenuationCoefficient, lesion.mean_hu, HOUNSFIELD),
        sr.Measurement(codes.SCT.LongAxis, lesion.longest_diameter_mm, MILLIMETER),
        sr.Measurement(codes.DCM.CertaintyOfFinding, round(100 * lesion.confidence, 1), PERCENT),
    ]
    if lesion.thickness_mm:
        measurements.append(sr.Measurement(THICKNESS, lesion.thickness_mm, MILLIMETER))
    if lesion.abc2_ml:
        measurements.append(sr.Measurement(ABC2, lesion.abc2_ml, MILLILITER))
    return sr.MeasurementsAndQualitativeEvaluations(
        tracking_identifier=sr.TrackingIdentifier(highdicom.UID(), f"lesion {number}"),
        finding_type=SUBTYPE_CODES[LABEL_VALUES[lesion.subtype]],
        finding_sites=[sr.FindingSite(codes.SCT.Brain, SIDES.get(lesion.side))],
        measurements=measurements,
    )


def _remarks(result: Result) -> sr.ContainerContentItem:
    contains = sr.RelationshipTypeValues.CONTAINS
    remarks = sr.ContainerContentItem(QUALITATIVE_EVALUATIONS, is_content_continuous=False, relationship_type=contains)
    comments = [sr.TextContentItem(codes.DCM.Comment, text, contains) for text in (*result.warnings, DISCLAIMER)]
    remarks.ContentSequence = sr.ContentSequence(
        [sr.TextContentItem(codes.DCM.Finding, result.finding, contains), *comments]
    )
    return remarks
