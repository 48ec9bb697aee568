import json
import re
import subprocess
import urllib.request
from xml.etree import ElementTree

import numpy as np
import pydicom
import pytest
from PIL import Image
from scipy.spatial.transform import Rotation

from brainbleed.readers import load_scan
from brainbleed.simulation.phantom import CLOT_CENTER
from dicom_checks import OBJECTS, assert_valid, mask_by_position
from dicom_files import STUDY_UID, save, slice_datasets, write_enhanced, write_series
from helpers import ROOT, clot_phantom, needs_program, read_result, small_phantom, stack_grid

GRIDS = {
    "tilted": stack_grid(tilt=20),
    "uneven": stack_grid([*np.arange(-75, 0, 2.5), *np.arange(0, 76, 7.5)], tilt=-20),
    "rotated": stack_grid(rotation=Rotation.from_euler("z", 15, degrees=True).as_matrix(), pixel_mm=(1.1, 1.3)),
    "columns toward the face": stack_grid(rotation=np.diag([1.0, -1, 1])),
}


@pytest.fixture
def written(segment, tmp_path, out):
    write_series(clot_phantom(GRIDS["tilted"]), tmp_path / "scan")
    segment(tmp_path / "scan", "--dicom")
    return out / "scan"


@pytest.mark.parametrize("name", GRIDS)
def test_the_seg_lies_on_the_source_slices(name, segment, threshold_segmenter, tmp_path, out):
    slices = slice_datasets(clot_phantom(GRIDS[name]))
    for dataset in slices:
        dataset.InstanceNumber = 500 - dataset.InstanceNumber
    save(slices, tmp_path / "scan")
    assert segment(tmp_path / "scan", "--dicom").status == 0
    seg, source = pydicom.dcmread(out / "scan/seg.dcm"), slices[0]
    shared = seg.SharedFunctionalGroupsSequence[0]
    assert (seg.StudyInstanceUID, seg.FrameOfReferenceUID) == (source.StudyInstanceUID, source.FrameOfReferenceUID)
    assert seg.ReferencedSeriesSequence[0].SeriesInstanceUID == source.SeriesInstanceUID
    assert shared.PlaneOrientationSequence[0].ImageOrientationPatient == source.ImageOrientationPatient
    assert shared.PixelMeasuresSequence[0].PixelSpacing == source.PixelSpacing

    positions = {dataset.SOPInstanceUID: dataset.ImagePositionPatient for dataset in slices}
    for frame in seg.PerFrameFunctionalGroupsSequence:
        cited = frame.DerivationImageSequence[0].SourceImageSequence[0].ReferencedSOPInstanceUID
        assert frame.PlanePositionSequence[0].ImagePositionPatient == pytest.approx(positions[cited])
    scan = load_scan(tmp_path / "scan")
    mask = mask_by_position(seg, scan.grid)
    assert np.array_equal(mask, threshold_segmenter(scan).mask)
    blood = np.nonzero(mask)
    center = np.average(scan.grid.to_patient(*blood), axis=0, weights=scan.grid.voxel_ml[blood[0]])
    assert center == pytest.approx(CLOT_CENTER, abs=1.5)


def test_multi_frame_source(segment, threshold_segmenter, tmp_path, out):
    scan = small_phantom()[0]
    path = write_enhanced(scan, tmp_path)
    assert segment(path, "--dicom").status == 0
    assert np.array_equal(
        mask_by_position(pydicom.dcmread(out / path.name / "seg.dcm"), scan.grid), threshold_segmenter(scan).mask
    )


def volumes_by_dcmtk(report):
    """The volume of each segment, and the SEG that it cites."""
    tree = ElementTree.fromstring(subprocess.run(["dsr2xml", report], capture_output=True, check=True).stdout)
    groups = [group for group in tree.iter("container") if group.find("image/value/segments") is not None]
    assert {group.findtext("num/unit/value") for group in groups} == {"mL"}
    cited = {group.find("image/value/instance").get("uid") for group in groups}
    return {group.findtext("text/value"): float(group.findtext("num/value")) for group in groups}, cited


@needs_program("dsr2xml")
def test_dcmtk_reads_the_same_numbers(written):
    volumes, cited = volumes_by_dcmtk(written / "sr.dcm")
    assert list(volumes) == ["intraparenchymal"] and volumes.items() <= read_result(written)["volume_ml"].items()
    assert cited == {pydicom.dcmread(written / "seg.dcm").SOPInstanceUID}


@needs_program("dcm2pnm")
def test_dcmtk_reads_the_same_mask(written, threshold_segmenter, tmp_path):
    subprocess.run(["dcm2pnm", "--all-frames", "--write-raw-pnm", written / "seg.dcm", tmp_path / "frame"], check=True)
    seg, scan = pydicom.dcmread(written / "seg.dcm", stop_before_pixels=True), load_scan(tmp_path / "scan")
    frames = np.stack([np.asarray(Image.open(tmp_path / f"frame.{n}.pgm")) > 0 for n in range(seg.NumberOfFrames)])
    assert np.array_equal(mask_by_position(seg, scan.grid, frames), threshold_segmenter(scan).mask)


@needs_program("dciodvfy")
@needs_program("dsr2xml")
def test_a_normal_scan_gets_valid_objects(segment, tmp_path, out):
    assert segment(write_series(small_phantom(())[0], tmp_path / "scan"), "--dicom").status == 0
    assert_valid(out / "scan")
    assert not pydicom.dcmread(out / "scan/seg.dcm").pixel_array.any()
    assert volumes_by_dcmtk(out / "scan/sr.dcm")[0] == {"none": 0}


REMOVED = [
    "PatientName",
    "PatientID",
    "PatientBirthDate",
    "PatientSex",
    "StudyDate",
    "StudyTime",
    "StudyID",
    "AccessionNumber",
]


@needs_program("dciodvfy")
@pytest.mark.parametrize(
    "attributes",
    [
        dict.fromkeys([*REMOVED, "FrameOfReferenceUID", "SliceThickness"]) | {"PatientIdentityRemoved": "YES"},
        dict.fromkeys(REMOVED, ""),
        {"SpecificCharacterSet": "ISO_IR 144", "PatientName": "Фантом^Тест", "StudyDescription": "Голова"},
        {
            "SpecificCharacterSet": ["", "ISO 2022 IR 87"],
            "PatientName": "Phantom^Test=模型^試験",
            "StudyDescription": "頭部",
        },
    ],
    ids=["missing", "empty", "Cyrillic", "Japanese"],
)
def test_patient_fields(attributes, segment, tmp_path, out):
    assert segment(write_series(small_phantom()[0], tmp_path / "scan", **attributes), "--dicom").status == 0
    assert_valid(out / "scan")
    for name in OBJECTS:
        dataset = pydicom.dcmread(out / "scan" / name)
        assert dataset.PatientName == (attributes["PatientName"] or "")
        assert dataset.get("StudyDescription") == attributes.get("StudyDescription")


def test_an_incomplete_scan_is_marked_in_each_object(segment, tmp_path, out):
    segment(write_series(small_phantom(())[0], tmp_path / "scan", ContrastBolusAgent="Iodine"), "--dicom")
    for name in OBJECTS:
        content = (out / "scan" / name).read_bytes()
        assert b"None found in the slices given" in content and b"made with contrast" in content


@needs_program("Orthanc")
@needs_program("storescu")
def test_the_documented_command_stores_them_in_the_sources_study(written, orthanc, tmp_path):
    (documented,) = re.findall(r"^storescu .*", (ROOT / "docs/outputs.md").read_text(), re.M)
    words = documented.replace("PACS_HOST", "127.0.0.1").replace("PACS_PORT", str(orthanc.dicom_port)).split()[:-1]
    subprocess.run([*words, *(tmp_path / "scan").iterdir()], check=True)
    subprocess.run([*words, *written.glob("*.dcm")], check=True)
    series = json.load(urllib.request.urlopen(f"{orthanc.url}/dicom-web/studies/{STUDY_UID}/series"))
    assert sorted(entry["00080060"]["Value"][0] for entry in series) == ["CT", "OT", "SEG", "SR"]
    assert len(json.load(urllib.request.urlopen(f"{orthanc.url}/studies"))) == 1
