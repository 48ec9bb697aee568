"""The key image as a secondary capture."""

import numpy as np
from highdicom.sc import SCImage
from PIL import Image

from brainbleed.findings.result import DISCLAIMER, Result
from brainbleed.writers.dicom.source import Origin


def build_key_image(result: Result, origin: Origin, picture: Image.Image) -> SCImage:
    source = origin.sources[0]
    capture = SCImage.from_ref_dataset(
        source,
        pixel_array=np.asarray(picture),
        photometric_interpretation="RGB",
        bits_allocated=8,
        coordinate_system="PATIENT",
        patient_orientation=("L", "P"),
        **origin.new_series(2, result.title),
    )
    capture.ImageComments = " ".join([result.finding + ".", *result.warnings, *result.edits, DISCLAIMER])
    capture.copy_patient_and_study_information(source)
    capture.BodyPartExamined = "HEAD"
    capture.BurnedInAnnotation = "NO"  # The text in it does not identify the patient.
    return capture
