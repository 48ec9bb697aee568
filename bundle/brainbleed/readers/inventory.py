"""Sorts the files of an input into DICOM studies, volume files, and what may be a scan but cannot be read."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from brainbleed.errors import InputError
from brainbleed.files import is_our_output
from brainbleed.readers.dicom_headers import StudyKey, read_frames
from brainbleed.readers.file_listing import File, check_count, is_zip, list_zip, walk
from brainbleed.readers.volume_file import VOLUME_SUFFIXES

ARCHIVE_SUFFIXES = (".zip", ".tar", ".tgz", ".gz", ".bz2", ".xz", ".zst", ".7z", ".rar", ".iso")
OTHER_VOLUME_SUFFIXES = (".mha", ".mhd", ".hdr", ".mnc", ".mgz", ".mgh", ".vtk", ".vti", ".gipl", ".h5", ".npy", ".npz")
# The headers of a small input are read once. Those of a large one are read again study by study, to save memory.
KEPT_HEADERS = 4096


@dataclass
class StudyFiles:
    files: list[File] = field(default_factory=list)
    series_uids: set[str] = field(default_factory=set)
    has_volume: bool = False


class Inventory:
    """What a folder tree, a zip or a file holds. ``unread`` and ``damaged`` have the cause for each of their places."""

    def __init__(self, root: Path) -> None:
        self.dicom: dict[StudyKey, StudyFiles] = defaultdict(StudyFiles)
        self.volumes: list[File] = []
        self.unread: dict[Path, str] = {}
        self.damaged: dict[Path, str] = {}
        self.file_count = 0
        self.read_frames = lru_cache(KEPT_HEADERS)(read_frames)
        for path in walk(root, _may_hold_scans, self._note_error) if root.is_dir() else [root]:
            try:
                is_packed = is_zip(path) and (path == root or path.suffix.lower() in (".zip", ""))
                files = list_zip(path) if is_packed else [File(path)]
            except InputError as error:
                self.unread[path] = str(error)
                continue
            except OSError as error:
                self._note_error(error)
                continue
            self.file_count += len(files)
            check_count(self.file_count)
            for file in files:
                self._add(file)

    def _note_error(self, error: OSError) -> None:
        self.unread[Path(error.filename)] = f"it cannot be read: {error.strerror}"

    def _add(self, file: File) -> None:
        name = file.name.lower()
        if name.startswith("._"):  # macOS keeps a file's attributes in such a twin.
            return
        if name.endswith(VOLUME_SUFFIXES):
            self.volumes.append(file)
            return
        try:
            frames = self.read_frames(file)
        except InputError as error:
            self.damaged[file.place] = str(error)
            return
        if frames:
            study = self.dicom[frames[0].study]
            study.files.append(file)
            study.series_uids.add(frames[0].series_uid)
            study.has_volume |= frames[0].is_gray and not frames[0].is_aside
        elif name.endswith(OTHER_VOLUME_SUFFIXES):
            self.unread[file.place] = "its format is not read; convert it to NIfTI or NRRD"
        elif name.endswith(ARCHIVE_SUFFIXES) and not _is_nrrd_data(file):
            self.unread[file.place] = "this archive is not read; unpack it"


def _may_hold_scans(path: Path) -> bool:
    return path.name not in ("__MACOSX", ".git") and not is_our_output(path)


def _is_nrrd_data(file: File) -> bool:
    return file.name.endswith(".raw.gz") and file.path.with_name(file.name.replace(".raw.gz", ".nhdr")).exists()
