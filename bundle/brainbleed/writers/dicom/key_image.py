"""The key image as a secondary capture."""

import numpy as np
from highdicom.sc import SCImage
from PIL import Image
from pydicom.dataset import Dataset

from brainbleed.findings.result import DISCLAIMER, Result
from brainbleed.writers.dicom.source import new_series


def build_key_image(result: Result, source: Dataset, picture: Image.Image) -> SCImage:
    capture = SCImage.from_ref_dataset(
        source,
        pixel_array=np.asarray(picture),
        photometric_interpretation="RGB",
        bits_allocated=8,
        coordinate_system="PATIENT",
        patient_orientation=("L", "P"),
        **new_series(2, f"brainbleed key image: {result.finding}"),
    )
    capture.ImageComments = " ".join([result.finding + ".", *result.warnings, DISCLAIMER])
    capture.copy_patient_and_study_information(source)
    capture.BodyPartExamined = "HEAD"
    capture.BurnedInAnnotation = "NO"  # The text in it does not identify the patient.
    return capture
