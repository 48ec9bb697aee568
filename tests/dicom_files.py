"""Writes a scan as DICOM, the ways that scanners do."""

import imagecodecs
import numpy as np
from pydicom import uid
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.encaps import encapsulate
from pydicom.valuerep import DSfloat

ENCODERS = {
    uid.JPEGLosslessSV1: lambda pixels: imagecodecs.jpeg8_encode(pixels.view("u2"), lossless=True, bitspersample=16),
    uid.JPEGLSLossless: lambda pixels: imagecodecs.jpegls_encode(pixels.view("u2")),
    uid.JPEG2000Lossless: lambda pixels: imagecodecs.jpeg2k_encode(pixels, codecformat="j2k", reversible=True),
    uid.HTJ2KLossless: lambda pixels: imagecodecs.htj2k_encode(pixels, reversible=True),
}
LOSSLESS_SYNTAXES = [
    uid.ImplicitVRLittleEndian,
    uid.ExplicitVRLittleEndian,
    uid.ExplicitVRBigEndian,
    uid.DeflatedExplicitVRLittleEndian,
    uid.RLELossless,
    *ENCODERS,
]
STUDY_UID = "2.25.1001"


def decimals(values):
    return [DSfloat(round(float(value), 6), auto_format=True) for value in values]


def dataset_of(**attributes):
    dataset = Dataset()
    dataset.update(attributes)
    return dataset


def slice_datasets(scan, **attributes):
    """One data set for each slice. An attribute given as None is left out."""
    grid = scan.grid
    common = {
        "SOPClassUID": uid.CTImageStorage,
        "Modality": "CT",
        "ImageType": ["ORIGINAL", "PRIMARY", "AXIAL"],
        "PatientName": "Phantom^Generated",
        "PatientID": "PH-774411",
        "PatientBirthDate": "19700203",
        "PatientSex": "O",
        "StudyDate": "20240506",
        "StudyTime": "101500",
        "StudyID": "1",
        "AccessionNumber": "ACC9955",
        "StudyInstanceUID": STUDY_UID,
        "SeriesInstanceUID": uid.generate_uid(),
        "FrameOfReferenceUID": "2.25.1002",
        "SeriesNumber": 2,
        "SeriesDescription": "Head",
        "ImageOrientationPatient": decimals([*grid.column_step / grid.pixel_mm[1], *grid.row_step / grid.pixel_mm[0]]),
        "PixelSpacing": decimals(grid.pixel_mm),
        "RescaleSlope": 1,
        "RescaleIntercept": -1024,
    }
    datasets = []
    for index, origin in enumerate(grid.origins):
        own = {
            "SOPInstanceUID": uid.generate_uid(),
            "InstanceNumber": index + 1,
            "ImagePositionPatient": decimals(origin),
        }
        merged = common | own | {"SliceThickness": decimals([grid.extents[index]])[0]} | attributes
        dataset = dataset_of(**{key: value for key, value in merged.items() if value is not None})
        dataset.file_meta = FileMetaDataset()
        dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
        if "PixelPaddingValue" in dataset:
            dataset["PixelPaddingValue"].VR = "US"
        set_pixels(dataset, scan.hu[index] - int(dataset.RescaleIntercept))
        datasets.append(dataset)
    return datasets


def set_pixels(dataset, stored):
    dataset.set_pixel_data(stored.astype(np.int16), "MONOCHROME2", 16, generate_instance_uid=False)


def save(datasets, folder, syntax=uid.ExplicitVRLittleEndian):
    """The files' names say nothing about their order."""
    folder.mkdir(parents=True, exist_ok=True)
    paths = []
    for dataset in datasets:
        if syntax in ENCODERS:
            dataset.PixelData = encapsulate([ENCODERS[syntax](dataset.pixel_array)])
        elif syntax == uid.RLELossless:
            dataset.compress(syntax, generate_instance_uid=False)
        elif syntax == uid.ExplicitVRBigEndian:
            dataset.PixelData = dataset.pixel_array.astype(">i2").tobytes()
        dataset.file_meta.TransferSyntaxUID = syntax
        paths.append(folder / uid.generate_uid()[-12:])
        dataset.save_as(paths[-1], enforce_file_format=True)
    return paths


def write_series(scan, folder, syntax=uid.ExplicitVRLittleEndian, **attributes):
    save(slice_datasets(scan, **attributes), folder, syntax)
    return folder


def write_enhanced(scan, folder):
    """One multi-frame file, with the frames shuffled and an intercept for each."""
    order = np.random.default_rng(0).permutation(len(scan.hu))
    slices = slice_datasets(scan)
    dataset = slices[0]
    frames = [
        dataset_of(
            PlanePositionSequence=[dataset_of(ImagePositionPatient=slices[index].ImagePositionPatient)],
            PixelValueTransformationSequence=[
                dataset_of(RescaleSlope=1, RescaleIntercept=-int(index), RescaleType="HU")
            ],
        )
        for index in order
    ]
    shared = dataset_of(
        PlaneOrientationSequence=[dataset_of(ImageOrientationPatient=dataset.ImageOrientationPatient)],
        PixelMeasuresSequence=[dataset_of(PixelSpacing=dataset.PixelSpacing, SliceThickness=dataset.SliceThickness)],
    )
    for keyword in (
        "ImagePositionPatient",
        "ImageOrientationPatient",
        "PixelSpacing",
        "SliceThickness",
        "RescaleIntercept",
    ):
        del dataset[keyword]
    dataset.SOPClassUID = uid.EnhancedCTImageStorage
    dataset.PerFrameFunctionalGroupsSequence, dataset.SharedFunctionalGroupsSequence = frames, [shared]
    set_pixels(dataset, scan.hu[order] + order[:, None, None])
    return save([dataset], folder)[0]
