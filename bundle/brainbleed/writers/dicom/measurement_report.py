"""The TID 1500 measurement report."""

from collections.abc import Sequence

from highdicom import seg, sr
from pydicom.dataset import Dataset
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from brainbleed.findings.effects import describe_effects
from brainbleed.findings.lesions import Lesion, format_ml
from brainbleed.findings.location import in_words
from brainbleed.findings.result import DISCLAIMER, EDITED, Result
from brainbleed.labels import LABEL_VALUES
from brainbleed.writers.dicom.source import SUBTYPE_CODES, Origin, derived_uid

MILLILITER = Code("mL", "UCUM", "milliliter")
MILLIMETER = Code("mm", "UCUM", "millimeter")
HOUNSFIELD = Code("[hnsf'U]", "UCUM", "Hounsfield unit")
QUALITATIVE_EVALUATIONS = Code("C0034375", "UMLS", "Qualitative Evaluations")
# DICOM's own lists have no code for these two.
THICKNESS = Code("THICKNESS", "99BRAINBLEED", "Greatest thickness")
ABC2 = Code("ABC2", "99BRAINBLEED", "ABC/2 volume estimate")
PERCENT = Code("%", "UCUM", "percent")
CT_HEAD = Code("24725-4", "LN", "CT Head")
# Under the usual title, OHIF looks for measurements with coordinates, and shows nothing if there are none.
TITLE = Code("18748-4", "LN", "Diagnostic Imaging Report")
CONTAINS = sr.RelationshipTypeValues.CONTAINS
SIDES = {"left": codes.SCT.Left, "right": codes.SCT.Right, "bilateral": codes.SCT.Bilateral}


def build_measurement_report(result: Result, origin: Origin, segmentation: seg.Segmentation) -> Dataset:
    """A volumetric group for each segment, which is what 3D Slicer reads. The lesions follow, outside the groups."""
    groups = [_segment_group(result, origin, segmentation, number) for number in segmentation.segment_numbers]
    device = sr.DeviceObserverIdentifyingAttributes(derived_uid(result.model["sha256"]), "brainbleed")
    root = sr.MeasurementReport(
        observation_context=sr.ObservationContext(observer_device_context=sr.ObserverContext(codes.DCM.Device, device)),
        procedure_reported=CT_HEAD,
        imaging_measurements=groups,
        title=TITLE,
    )[0]
    effects = [f"{name}: {text}." for name, text in describe_effects(result).items()]
    remarks = [
        sr.TextContentItem(codes.DCM.Comment, text, CONTAINS)
        for text in (
            *result.warnings,
            *[EDITED] * bool(result.edits),
            *result.edits,
            *_doubts(result),
            *effects,
            DISCLAIMER,
        )
    ]
    root.ContentSequence.append(
        _container(QUALITATIVE_EVALUATIONS, [sr.TextContentItem(codes.DCM.Finding, result.finding, CONTAINS), *remarks])
    )
    if result.lesions:
        root.ContentSequence.append(_container(codes.DCM.Findings, [_lesion(each) for each in result.lesions]))
    return sr.ComprehensiveSR(
        evidence=[*origin.sources, segmentation],
        content=root,
        is_complete=True,
        **origin.new_series(1, result.title),
    )


def _segment_group(
    result: Result, origin: Origin, segmentation: seg.Segmentation, number: int
) -> sr.VolumetricROIMeasurementsAndQualitativeEvaluations:
    description = segmentation.get_segment_description(number)
    name = str(description.tracking_id)
    return sr.VolumetricROIMeasurementsAndQualitativeEvaluations(
        tracking_identifier=sr.TrackingIdentifier(description.tracking_uid, name),
        referenced_segment=sr.ReferencedSegment(
            segmentation.SOPClassUID,
            segmentation.SOPInstanceUID,
            number,
            source_series=sr.SourceSeriesForSegmentation(origin.sources[0].SeriesInstanceUID),
        ),
        finding_type=description.segmented_property_type,
        measurements=[sr.Measurement(codes.SCT.Volume, result.volume_ml.get(name, 0), MILLILITER)],
    )


def _lesion(lesion: Lesion) -> sr.ContainerContentItem:
    numbers = [
        (codes.SCT.Volume, lesion.volume_ml, MILLILITER),
        (codes.DCM.MeanAttenuationCoefficient, lesion.mean_hu, HOUNSFIELD),
        (codes.SCT.LongAxis, lesion.longest_diameter_mm, MILLIMETER),
        (codes.DCM.CertaintyOfFinding, round(100 * lesion.confidence, 1), PERCENT),
        (THICKNESS, lesion.thickness_mm, MILLIMETER),
        (ABC2, lesion.abc2_ml, MILLILITER),
    ]
    coded = [
        (codes.DCM.Finding, SUBTYPE_CODES[LABEL_VALUES[lesion.subtype]]),
        (codes.SCT.Laterality, SIDES.get(lesion.side)),
    ]
    items = [
        *(sr.CodeContentItem(name, code, CONTAINS) for name, code in coded if code is not None),
        *(sr.NumContentItem(name, value, unit, relationship_type=CONTAINS) for name, value, unit in numbers if value),
    ]
    if lesion.location:
        items.append(sr.TextContentItem(codes.SCT.FindingSite, in_words(lesion.location), CONTAINS))
    return _container(codes.SCT.Lesion, items)


def _doubts(result: Result) -> list[str]:
    return [
        f"Doubtful, and not counted: {format_ml(mark.volume_ml)} mL that may be {mark.subtype} blood, "
        f"side {mark.side}, on slices {mark.slices[0]} to {mark.slices[1]} from the feet, "
        f"with a confidence of {mark.confidence:.2f}."
        for mark in result.doubtful
    ]


def _container(name: Code, items: Sequence[sr.ContentItem]) -> sr.ContainerContentItem:
    container = sr.ContainerContentItem(name, is_content_continuous=False, relationship_type=CONTAINS)
    container.ContentSequence = sr.ContentSequence(items)
    return container
