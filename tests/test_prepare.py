import json
import shutil

import nibabel
import numpy as np
import pytest
from PIL import Image
from scipy.spatial.transform import Rotation

from brainbleed import InputError
from brainbleed.patients import patients_by_name
from brainbleed.prepare import ct_ich
from brainbleed.prepare.datalist import load_cases
from dicom_files import write_series
from helpers import small_phantom, write_nifti, write_pairs

SCAN, LABEL = small_phantom()


@pytest.fixture
def prepare(command, out):
    return lambda *arguments: command("prepare", *arguments, "-o", out)


def datalist(out):
    return json.loads((out / "datalist.json").read_text())


def voxels(path):
    return np.asarray(nibabel.load(path).dataobj).T


def write_release(folder):
    """Patient 49 is ordinary, 81 has shifted bone slices, and 84 is a test patient that lacks one."""
    rows = ["PatientNumber,SliceNumber,Intraventricular,Intraparenchymal,Subarachnoid,Epidural,Subdural,No_Hemorrhage"]
    for patient in (49, 81, 84):
        for index in range(13, 18):
            number, base = index - 12, folder / "Patients_CT" / f"{patient:03d}"
            pictures = {
                f"brain/{number}.jpg": (SCAN.hu[index] + 20) / 120,
                f"brain/{number}_HGE_Seg.jpg": LABEL[index] > 0,
                f"bone/{number}.jpg": (SCAN.hu[index - 2 * (patient == 81)] + 900) / 3200,
            }
            for name, values in pictures.items():
                (base / name).parent.mkdir(parents=True, exist_ok=True)
                Image.fromarray(np.rint(values.clip(0, 1) * 255).astype(np.uint8)).save(base / name, quality=98)
            rows.append(f"{patient},{number},0,1,0,{int(number == 2)},0,0")
    (folder / "Patients_CT/084/bone/3.jpg").unlink()
    (folder / "hemorrhage_diagnosis.csv").write_text("\n".join(rows), encoding="utf-8-sig")


@pytest.mark.parametrize("zipped", [False, True])
def test_ct_ich_as_downloaded(zipped, prepare, tmp_path, out):
    source = tmp_path / "download"
    write_release(source / "computed-tomography-images-1.0.0")
    assert prepare(shutil.make_archive(source, "zip", source) if zipped else source).status == 0
    assert [[case["patient"] for case in datalist(out)[split]] for split in ("training", "test")] == [
        ["049", "081"],
        ["084"],
    ]
    error = np.abs(voxels(out / "images/049.nii.gz") - SCAN.hu[13:18])
    assert error[np.abs(SCAN.hu[13:18] - 40) < 50].mean() < 1 and error[SCAN.hu[13:18] > 200].mean() < 20
    assert np.array_equal(voxels(out / "images/081.nii.gz")[:3], voxels(out / "images/049.nii.gz")[:3])
    assert voxels(out / "images/084.nii.gz")[2].max() > 300
    assert voxels(out / "labels/049.nii.gz").max((1, 2)).tolist() == [3, 6, 3, 3, 3]


def test_real_ct_ich(real_data):
    patients = {patient.number: patient for patient in ct_ich.list_patients(real_data / "ct-ich")}
    assert set(patients) | ct_ich.TEST_PATIENTS == set(range(49, 131))
    for number in (49, 50, 81):
        scan, label = patients[number].load()
        assert 22 < np.median(scan.hu[len(scan.hu) // 2, 250:400, 250:400]) < 42 and label.any()


@pytest.mark.parametrize(
    ("layout", "description", "options", "expected"),
    [
        ({}, None, [], 6),
        ({"labels": "masks", "suffix": "_ct", "value": 255}, None, [], 6),
        ({"value": 2}, None, ["--label-map", "1=subdural, 2=EDH"], 1),
        ({"value": 4}, None, ["--label-map", "brainbleed"], 4),
        (
            {"images": "imagesTr", "labels": "labelsTr", "suffix": "_0000", "value": 2},
            {"labels": {"background": 0, "IPH": 1, "SAH": 2}},
            [],
            5,
        ),
        (
            {"images": "imagesTr", "labels": "labelsTr"},
            {
                "labels": {"0": "background", "1": "Subdural hematoma"},
                "training": [
                    {"image": f"./imagesTr/case{n}.nii.gz", "label": f"./labelsTr/case{n}.nii.gz"} for n in (0, 1)
                ],
            },
            [],
            2,
        ),
    ],
    ids=["folders", "masks", "mapped", "ours", "nnU-Net", "Decathlon"],
)
def test_layouts(layout, description, options, expected, prepare, tmp_path, out):
    write_pairs(tmp_path / "in", **layout)
    if description:
        (tmp_path / "in/dataset.json").write_text(json.dumps(description))
    assert prepare(tmp_path / "in", *options).status == 0
    assert np.array_equal(voxels(out / "labels/case0.nii.gz"), (LABEL > 0) * expected)
    assert sorted(case["fold"] for case in datalist(out)["training"]) == [0, 1]


@pytest.mark.parametrize(
    "as_saved",
    [
        lambda text: text,
        lambda text: "\ufeff" + text.replace("\n", "\r\n").replace("/", "\\"),
        lambda text: "sep=;\n" + text.replace(",", ";") + ";;\n\n",
        lambda text: "Our cohort\n\n" + text.replace("image,label,patient", '"Image", "Label", "Patient ID"'),
        lambda text: text.replace(",", "\t"),
    ],
)
def test_csv_keeps_a_patients_scans_in_one_fold(as_saved, prepare, tmp_path, out):
    write_pairs(tmp_path, 3)
    rows = "".join(f"images/case{n}.nii.gz,labels/case{n}.nii.gz,{patient}\n" for n, patient in enumerate("aba"))
    (tmp_path / "pairs.csv").write_bytes(as_saved("image,label,patient\n" + rows).encode())
    assert prepare(tmp_path / "pairs.csv").status == 0
    assert [(case["patient"], case["fold"]) for case in datalist(out)["training"]] == [("a", 0), ("b", 1), ("a", 0)]


def test_names_tell_the_patient(prepare, tmp_path, out):
    for name in ("sub-01_ses-1", "sub-01_ses-2", "sub-02_ses-1"):
        write_nifti(tmp_path / f"ct/{name}.nii", small_phantom(seed=sum(name.encode()) + int(name[5]))[0].hu)
        write_nifti(tmp_path / f"seg/{name}_mask.nii", LABEL.clip(0, 1))
    prepare(tmp_path / "ct", "--labels", tmp_path / "seg")
    assert [case["fold"] for case in datalist(out)["training"]] == [0, 0, 1]


def test_all_bad_pairs_are_listed_at_once(prepare, tmp_path, out):
    affine, label = SCAN.grid.affine, LABEL.T.clip(0, 1)
    turn = Rotation.from_euler("z", 10, degrees=True).as_matrix()
    labels = {
        "shifted": nibabel.Nifti1Image(label, nibabel.affines.from_matvec(np.eye(3), [10, 0, 0]) @ affine),
        "rotated": nibabel.Nifti1Image(label, nibabel.affines.from_matvec(turn) @ affine),
        "short": nibabel.Nifti1Image(label[..., 1:], affine),
        "values": nibabel.Nifti1Image(label * 7, affine),
        "windowed": nibabel.Nifti1Image(label, affine),
        "rounding": nibabel.Nifti1Image(label, affine + np.diag([1e-7, 1e-7, 1e-7, 0])),
        "reordered": nibabel.as_closest_canonical(nibabel.Nifti1Image(label, affine)),
    }
    (tmp_path / "labels").mkdir()
    for name in (*labels, "alone"):
        write_nifti(tmp_path / f"images/{name}.nii", SCAN.hu.clip(0, 80) if name == "windowed" else None)
    for name, image in labels.items():
        nibabel.save(image, tmp_path / f"labels/{name}.nii")
    outcome = prepare(tmp_path)
    problems = {line.split(".nii:")[0].rsplit("/")[-1]: line for line in outcome.err.splitlines()[1:]}
    assert outcome.status == 1 and not out.exists()
    assert set(problems) == {"shifted", "rotated", "short", "values", "windowed", "alone"}
    assert "10.0 mm" in problems["shifted"] and "x 29 voxels" in problems["short"] and "values 7" in problems["values"]


def test_nothing_to_prepare_and_a_folder_in_use(prepare, tmp_path, out):
    assert "no data set was found" in prepare(tmp_path).err
    write_pairs(out)
    assert "not an empty folder" in prepare(out).err


def test_datalist_as_windows_saves_it(tmp_path):
    cases = [{"image": f"images\\{n}.nii", "label": f"labels\\{n}.nii", "patient": n, "fold": n} for n in (0, 1)]
    (tmp_path / "datalist.json").write_text(json.dumps({"training": cases}, indent=1), "utf-8-sig", newline="\r\n")
    assert [case["image"] for case in load_cases(tmp_path, "training", 0)] == [str(tmp_path / "images/1.nii")]


def test_a_patient_on_both_sides_is_refused(tmp_path):
    cases = [{"image": f"{n}.nii", "label": f"{n}.nii", "patient": "a", "fold": n} for n in (0, 1)]
    (tmp_path / "datalist.json").write_text(json.dumps({"training": cases}))
    with pytest.raises(InputError, match="patient a is in more than one fold"):
        load_cases(tmp_path, "training", 0)


@pytest.mark.parametrize(
    "name", ["perihematomal edema", "scalp hematoma", "ventricles", "subdural hygroma", "blood vessel"]
)
def test_only_whole_known_names_are_blood(name, prepare, tmp_path):
    (write_pairs(tmp_path / "in") / "dataset.json").write_text(json.dumps({"labels": {"background": 0, name: 1}}))
    assert f"{name!r} is not known" in prepare(tmp_path / "in").err


def test_the_mapping_is_printed(prepare, tmp_path):
    names = {"Acute_Subdural_Haematoma": 1, "no hemorrhage": 2, "Intraventricular hemorrhage (IVH)": 3, "ICH": 4}
    (write_pairs(tmp_path / "in") / "dataset.json").write_text(json.dumps({"labels": names}))
    assert "1 is subdural, 2 is no blood, 3 is intraventricular, 4 is unspecified" in prepare(tmp_path / "in").out


@pytest.mark.parametrize(
    ("names", "groups"),
    [
        ("ich2024_001_base ich2024_001_24h ich2024_002_base", [0, 0, 1]),
        ("ich2024_001_base ich2024_001_24h", [0, 0]),
        ("p01a p01b p02a p010", [0, 0, 1, 2]),
        ("sub-01_ses-1 sub-01_ses-2", [0, 0]),
        ("ID_0a1b2c3d ID_0f9e8d7c", [0, 1]),
    ],
)
def test_the_patient_in_a_name(names, groups):
    patients = patients_by_name(names.split(), None)
    assert [list(dict.fromkeys(patients)).index(patient) for patient in patients] == groups


def test_a_patient_id_or_equal_voxels_make_one_patient(prepare, tmp_path, out):
    for number, (seed, patient) in enumerate([(0, "A"), (1, "A"), (2, "B"), (2, "C"), (3, "D")]):
        write_series(small_phantom(seed=seed)[0], tmp_path / f"images/scan{number}", PatientID=f"SECRET-{patient}")
        write_nifti(tmp_path / f"labels/scan{number}.nii", LABEL.clip(0, 1))
    assert "of 3 patients" in prepare(tmp_path).out
    assert [case["patient"] for case in datalist(out)["training"]] == ["scan0", "scan0", "scan2", "scan2", "scan4"]
    assert "secret" not in json.dumps(datalist(out)).lower()


def splits(out):
    return {
        split: [case["patient"] for case in load_cases(out, split, 0)] for split in ("training", "validation", "test")
    }


@pytest.mark.parametrize("heading", ["Set", "Used for"])
def test_a_tables_own_split_and_patients_are_honored(heading, prepare, tmp_path, out):
    write_pairs(tmp_path, 4)
    cells = ["7,Train,x", "7,train,x", "8,Val,x", "9,TEST,x"]
    rows = "".join(f"images/case{n}.nii.gz,labels/case{n}.nii.gz,{cell}\n" for n, cell in enumerate(cells))
    (tmp_path / "pairs.csv").write_text(f"image,label,Patient No,{heading},Site\n{rows}")
    assert "not understood, and are ignored: site" in prepare(tmp_path / "pairs.csv").out
    assert splits(out) == {"training": ["7", "7"], "validation": ["8"], "test": ["9"]}


def test_a_decathlons_test_and_validation_sections(prepare, tmp_path, out):
    cases = [{"image": f"images/case{n}.nii.gz", "label": f"labels/case{n}.nii.gz"} for n in range(3)]
    described = {"training": cases[:1], "validation": cases[1:2], "test": [cases[2], "imagesTs/unlabeled.nii.gz"]}
    (write_pairs(tmp_path / "in", 3) / "dataset.json").write_text(json.dumps(described))
    assert "no label are left out" in prepare(tmp_path / "in").out
    assert splits(out) == {"training": ["case0"], "validation": ["case1"], "test": ["case2"]}


def test_a_datalists_unknown_section_is_named(tmp_path):
    (tmp_path / "datalist.json").write_text(json.dumps({"training": [], "holdout": [{"image": "a", "label": "b"}]}))
    with pytest.raises(InputError, match="'holdout' is not understood"):
        load_cases(tmp_path, "training", -1)
