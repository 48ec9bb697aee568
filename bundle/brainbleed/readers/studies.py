"""Finds the studies in whatever a user points at, and names them."""

import hashlib
import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from brainbleed.errors import InputError, naming
from brainbleed.imaging.scan import Scan
from brainbleed.privacy import quiet_headers
from brainbleed.quality.checks import assess
from brainbleed.readers.file_listing import File, is_zip
from brainbleed.readers.inventory import Inventory
from brainbleed.readers.series_choice import load_best
from brainbleed.readers.stacking import build_stacks
from brainbleed.readers.volume_file import NIFTI_SUFFIXES, read_volume_scan, volume_stem

MAX_NAME_BYTES = 200


@dataclass(frozen=True)
class Study:
    """A study that is found but not yet read.

    Args:
        label: names it in messages, starting as the user wrote its input.
        source: its whole path, down to its own subfolder or zip member.
        case: the name for its output folder.
    """

    label: str
    source: Path
    case: str
    _read: Callable[[], Scan]

    def load(self) -> Scan:
        with _reading(self.label):
            return replace(self._read(), source=str(self.source))


@dataclass(frozen=True)
class _Find:
    """Something that gets a result or a refusal: its files' places, and what tells it from others in their folder."""

    places: list[Path]
    read: Callable[[], Scan]
    study_uid: str | None = None


def find_studies(scan: str | Path, series: str | None = None, is_collection: bool = False) -> list[Study]:
    """Every study in a folder tree, a zip, a DICOMDIR or one file. What may be a scan but is unreadable is one too.

    Args:
        scan: the input.
        series: keeps only the DICOM series with this UID.
        is_collection: name even a lone study after its own file or subfolder, and not after the input.
    """
    with _reading(scan):
        root = _root(scan)
        inventory = Inventory(root)
        finds = _dicom_finds(inventory, series)
        if series and not finds:
            raise InputError(_why_no_series(inventory, series))
        if not series:
            finds += [_Find([file.place], partial(_read_volume, file)) for file in inventory.volumes]
            finds += [_Find([place], partial(_refuse, cause)) for place, cause in inventory.unread.items()]
        if not finds:
            raise InputError(_why_nothing(root, inventory.file_count))
    return sorted(_named(finds, root, str(scan), is_collection), key=lambda study: study.source)


def find_study(scan: str | Path, series: str | None = None) -> Study:
    """The study of an input that holds one."""
    studies = find_studies(scan, series)
    if len(studies) > 1:
        listed = ", ".join(study.label for study in studies[:4]) + ", and more" * (len(studies) > 4)
        raise InputError(
            f"{scan}: it holds {len(studies)} studies where one is expected ({listed}); give one, or name a series"
        )
    return studies[0]


def load_scan(scan: str | Path, series: str | None = None) -> Scan:
    return find_study(scan, series).load()


def unread_study(scan: str | Path, error: Exception) -> Study:
    """Stands for an input in which no study could be found. Loading it raises ``error``."""

    def fail() -> Scan:
        raise InputError(str(error).removeprefix(f"{scan}: ")) if isinstance(error, InputError) else error

    return Study(str(scan), whole_path(scan), "", fail)


def whole_path(path: str | Path) -> Path:
    """Absolute, with links left as the user knows them."""
    return Path(os.path.normpath(Path(path).absolute())) if ".." not in Path(path).parts else Path(path).resolve()


@contextmanager
def _reading(label: str | Path) -> Iterator[None]:
    with naming(label), quiet_headers():
        try:
            yield
        except OSError as error:
            raise InputError(f"cannot read {error.filename}: {error.strerror}") from None


def _root(scan: str | Path) -> Path:
    path = whole_path(scan)
    if not str(scan) or not path.exists():
        raise InputError("no such file or folder")
    if not (path.is_dir() or path.is_file()):
        raise InputError("it is neither a file nor a folder")
    if path.name.upper() == "DICOMDIR" and path.is_file():
        return path.parent
    is_prepared = (path / "datalist.json").is_file() and (path / "images").is_dir()
    return path / "images" if is_prepared else path


def _refuse(cause: str) -> Scan:
    raise InputError(cause)


def _read_volume(file: File) -> Scan:
    return assess(read_volume_scan(file)).scan


def _read_dicom(inventory: Inventory, files: Sequence[File], series: str | None) -> Scan:
    frames = [frame for file in files for frame in inventory.read_frames(file) if series in (None, frame.series_uid)]
    return load_best(build_stacks(frames))


def _dicom_finds(inventory: Inventory, series: str | None) -> list[_Find]:
    damage = {place.parent: (place, cause) for place, cause in inventory.damaged.items()}
    with_volume = {key.uid for key, study in inventory.dicom.items() if study.has_volume}
    finds, folders = [], set()
    for key, study in inventory.dicom.items():
        places = [file.place for file in study.files]
        # A dose page whose patient is written otherwise is no study of its own.
        if (series and series not in study.series_uids) or (not study.has_volume and key.uid in with_volume):
            continue
        folders |= (own := {place.parent for place in places})
        # A file too damaged to name its series may be a slice of any series in its folder.
        nearby = next((damage[folder][1] for folder in sorted(own) if folder in damage), None)
        read = partial(_refuse, nearby) if nearby else partial(_read_dicom, inventory, study.files, series or None)
        finds.append(_Find(places, read, key.uid))
    strays = [found for folder, found in damage.items() if folder not in folders and not series]
    return finds + [_Find([place], partial(_refuse, cause)) for place, cause in strays]


def _named(finds: Sequence[_Find], root: Path, label: str, is_collection: bool) -> Iterator[Study]:
    """Names that depend on where a study lies, and not on how many others there are or on their order."""
    dicom = [find for find in finds if find.study_uid is not None]
    holders = Counter(folder for find in dicom for folder in {f for p in _parents(find) for f in (p, *p.parents)})
    stems = Counter(_stem(find.places[0]).casefold() for find in finds if find.study_uid is None)
    is_one_of_many = is_collection or len(finds) > 1
    for find in finds:
        if find.study_uid is None:
            source = find.places[0]
            case = (
                _stem(source)
                if stems[_stem(source).casefold()] == 1
                else _joined(source.with_name(_stem(source)), root)
            )
        else:
            source, case = _dicom_source_and_case(find, root, holders, is_one_of_many)
        is_the_input = source == root or not is_one_of_many
        inside = Path(label).parent if Path(label).name.upper() == "DICOMDIR" else Path(label)
        shown = label if is_the_input else str(inside / os.path.relpath(source, whole_path(inside)))
        case = os.fsencode(case)[-MAX_NAME_BYTES:].decode(errors="ignore")
        yield Study(shown, source, case if case.strip(".") else "scan", find.read)


def _dicom_source_and_case(find: _Find, root: Path, holders: Counter[Path], is_one_of_many: bool) -> tuple[Path, str]:
    """``holders`` counts the DICOM studies under each folder."""
    common = Path(os.path.commonpath(find.places))
    # The places around it that hold no other study, the outermost first.
    own = [place for place in (*reversed(common.parents), common) if place.is_relative_to(root) and holders[place] <= 1]
    if not own:
        return find.places[0], f"{_joined(common, root)}_{hashlib.sha256(str(find.study_uid).encode()).hexdigest()[:8]}"
    subfolders = [place for place in own if place != root and place not in find.places]
    whole_zip = next((place for place in own if place.is_file()), None)
    return whole_zip or common, _joined(subfolders[0] if subfolders and is_one_of_many else own[0], root)


def _parents(find: _Find) -> set[Path]:
    return {place.parent for place in find.places}


def _stem(place: Path) -> str:
    return volume_stem(place) if place.name.lower().endswith(NIFTI_SUFFIXES) else place.name


def _joined(place: Path, root: Path) -> str:
    return "_".join(place.relative_to(root).parts) or root.name


def _why_no_series(inventory: Inventory, series: str) -> str:
    present = sorted({uid for study in inventory.dicom.values() for uid in study.series_uids})
    if not present:
        return "--series chooses among DICOM series, and it has none"
    return f"it has no series {series}; it has {', '.join(present[:20])}" + ", and more" * (len(present) > 20)


def _why_nothing(root: Path, file_count: int) -> str:
    if not file_count:
        return "it is empty"
    if root.is_dir() or is_zip(root):
        return "it holds no DICOM image, NIfTI file or NRRD file"
    return "it is not a scan: expected a DICOM image, a zip, or a .nii, .nii.gz or .nrrd file"
