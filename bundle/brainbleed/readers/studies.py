"""Finds the studies in whatever a user points at."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from brainbleed.errors import InputError, naming
from brainbleed.imaging.scan import Scan
from brainbleed.quality.checks import check_scan
from brainbleed.readers import series_choice
from brainbleed.readers.dicom_headers import Frame, read_frames
from brainbleed.readers.file_listing import File, is_zip, list_folder, list_zip
from brainbleed.readers.volume_file import NIFTI_SUFFIXES, is_volume_file, read_volume_scan, volume_stem


@dataclass(frozen=True)
class Study:
    """A study that is found but not yet read. ``source`` names it in messages, and ``case`` its output folder."""

    source: str
    case: str
    _read: Callable[[], Scan]

    def load(self) -> Scan:
        with _reading(self.source):
            return self._read()


def find_studies(scan: str | Path, series: str | None = None) -> list[Study]:
    """The studies in a NIfTI or NRRD file, or in DICOM as a folder tree, a zip, a DICOMDIR or one file.

    A folder without DICOM stands for the volume files and zips in it. ``series`` keeps only the series with that UID.
    """
    path = Path(scan)
    with _reading(scan):
        if not str(scan) or not path.exists():
            raise InputError("no such file or folder")
        if path.name.upper() == "DICOMDIR" and path.is_file():
            path = path.parent
        name = (path.resolve() if path.name in ("", "..") else path).name or "scan"
        if is_volume_file(path):
            if series:
                raise InputError("--series chooses among DICOM series, and this is one volume")
            case = volume_stem(path) if name.lower().endswith(NIFTI_SUFFIXES) else name
            return [Study(str(scan), case if case.strip(".") else "scan", partial(_read_volume, path))]
        if not (path.is_dir() or path.is_file()):
            raise InputError("it is neither a file nor a folder")
        files: Sequence[File] = list_folder(path) if path.is_dir() else list_zip(path) if is_zip(path) else [path]
        if studies := _dicom_studies(files, str(scan), name, series):
            return studies
        inner = [file for file in files if path.is_dir() and isinstance(file, Path) and _is_packed_scan(file)]
        if not inner:
            raise InputError(_why_nothing(path, files))
    return [study for file in inner for study in _studies_or_refusal(file, series)]


def find_study(scan: str | Path, series: str | None = None) -> Study:
    """The study of an input that holds one."""
    studies = find_studies(scan, series)
    if len(studies) > 1:
        raise InputError(f"{scan}: it holds {len(studies)} studies where one is expected; give one, or name a series")
    return studies[0]


def load_scan(scan: str | Path, series: str | None = None) -> Scan:
    return find_study(scan, series).load()


def list_scans(dataset_dir: str | Path) -> list[str]:
    """The scans of a data folder: each volume file, zip and subfolder, or the folder itself if it is a DICOM export."""
    folder = Path(str(dataset_dir))
    if (folder / "datalist.json").is_file() and (folder / "images").is_dir():
        folder = folder / "images"
    if not folder.is_dir():
        return [str(dataset_dir)]
    entries = sorted(entry for entry in folder.iterdir() if not entry.name.startswith((".", "__MACOSX")))
    scans = [str(entry) for entry in entries if entry.is_dir() or _is_packed_scan(entry)]
    with _reading(dataset_dir):
        others = (entry for entry in entries if str(entry) not in scans and entry.is_file())
        is_export = any(entry.name.upper() == "DICOMDIR" or read_frames(entry) for entry in others)
    if is_export:
        return [str(dataset_dir), *(scan for scan in scans if not Path(scan).is_dir())]
    return scans or [str(dataset_dir)]


@contextmanager
def _reading(source: str | Path) -> Iterator[None]:
    # pydicom warns about each slightly irregular value, and quotes it.
    with naming(source), warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="pydicom")
        try:
            yield
        except OSError as error:
            raise InputError(f"cannot read {error.filename}: {error.strerror}") from None


def _read_volume(path: Path) -> Scan:
    scan = read_volume_scan(path)
    scan.series["slices"] = len(scan.hu)
    check_scan(scan)
    return scan


def _is_packed_scan(path: Path) -> bool:
    return not path.name.startswith(".") and (is_volume_file(path) or path.suffix.lower() == ".zip")


def _refuse(error: InputError) -> Scan:
    raise error


def _studies_or_refusal(file: Path, series: str | None) -> list[Study]:
    try:
        return find_studies(file, series)
    except InputError as error:
        return [Study(str(file), file.name, partial(_refuse, InputError(str(error).removeprefix(f"{file}: "))))]


def _dicom_studies(files: Sequence[File], source: str, name: str, series: str | None) -> list[Study]:
    studies: dict[str, list[Frame]] = defaultdict(list)
    damage: dict[str, InputError] = {}
    for file in files:
        try:
            for frame in read_frames(file):
                studies[frame.study_uid].append(frame)
        except InputError as error:
            damage[str(file.parent)] = error
    if damage and not studies:
        raise next(iter(damage.values()))
    if series and studies:
        present = sorted({frame.series_uid for frames in studies.values() for frame in frames})
        if series not in present:
            raise InputError(f"it has no series {series}; it has {', '.join(present)}")
        studies = {
            uid: kept for uid, frames in studies.items() if (kept := [f for f in frames if f.series_uid == series])
        }

    readers = []
    for frames in sorted(studies.values(), key=lambda frames: (frames[0].study_time, frames[0].study_uid)):
        stacks = series_choice.group_stacks(frames)
        is_aside = {series_choice.objection(s) for s in stacks} <= {series_choice.LOCALIZER, series_choice.NOT_A_SCAN}
        # A file too damaged to name its series may be a slice of any series in its folder.
        error_nearby = next((damage[folder] for f in frames if (folder := str(f.file.parent)) in damage), None)
        read = partial(_refuse, error_nearby) if error_nearby else partial(series_choice.load_best, stacks)
        readers.append((is_aside, read))
    kept_readers = [read for is_aside, read in readers if not is_aside] or [read for _, read in readers[:1]]
    if len(kept_readers) == 1:
        return [Study(source, name, kept_readers[0])]
    return [Study(f"{source} (study {n})", f"{name}_study{n}", read) for n, read in enumerate(kept_readers, 1)]


def _why_nothing(path: Path, files: Sequence[File]) -> str:
    if not files:
        return "it is empty"
    if path.is_dir():
        return "it holds no DICOM image, NIfTI file or NRRD file"
    if is_zip(path):
        return "the zip holds no DICOM image; unpack it if it holds other zips or NIfTI files"
    return "it is not a scan: expected a DICOM image, a zip of DICOM, or a .nii, .nii.gz or .nrrd file"
