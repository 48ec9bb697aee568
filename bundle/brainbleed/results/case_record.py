"""What a study's folder holds: whose result it is, and which of its files are still as we wrote them."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from brainbleed.errors import InputError
from brainbleed.files import KEPT_FOLDER, digest, file_digest, read_json, write_json
from brainbleed.findings.result import provenance
from brainbleed.imaging.scan import Scan
from brainbleed.readers import Study
from brainbleed.readers.file_listing import File
from brainbleed.readers.volume_file import read_volume
from brainbleed.results.decisions import DECISIONS, Decision, read_decisions
from brainbleed.writers.case_files import GROUPS, MASK, OUR_FILES, RESULT

MANIFEST, FORMAT_VERSION = ".written.json", 1
# The header of a mask from our writer: gzip with no time, and then the file's own name.
OUR_GZIP = re.compile(rb"\x1f\x8b\x08\x08\0\0\0\0..mask\.nii\0", re.S)


@dataclass(frozen=True)
class CaseRecord:
    """A folder with a result. ``manifest`` is empty in one from before version 0.4."""

    folder: Path
    result: dict[str, Any]
    manifest: dict[str, Any]
    decisions: tuple[Decision, ...] = ()
    fault: str | None = None  # Why the decisions cannot be read.

    @classmethod
    def read(cls, folder: Path) -> CaseRecord | None:
        result, manifest = read_json(folder / RESULT), read_json(folder / MANIFEST)
        if not (manifest or "brainbleed_version" in result):
            return None
        try:
            return cls(folder, result, manifest, read_decisions(folder))
        except InputError as error:
            return cls(folder, result, manifest, fault=str(error))

    @property
    def edits(self) -> list[str]:
        return self.result.get("edits") or []

    @property
    def is_reviewed(self) -> bool:
        return bool(self.edits or self.decisions or self.fault)

    def is_by_model(self, model: Mapping[str, str]) -> bool:
        return self.result.get("model") == model

    @property
    def scan_key(self) -> tuple:
        series = self.manifest.get("scan") or self.result.get("series")
        return (series.get("sha256"), series.get("uid")) if isinstance(series, dict) else ()

    @property
    def failure(self) -> str | None:
        return self.manifest.get("failure")

    @property
    def groups(self) -> set[str]:
        """Those of which a file is there."""
        return {group for group, names in GROUPS.items() if any((self.folder / name).exists() for name in names)}

    def is_from(self, study: Study) -> bool:
        """Whether the folder was made for this study's place, or for one in it or around it."""
        source = self.manifest.get("source")
        return bool(source) and (
            study.source.is_relative_to(str(source)) or Path(str(source)).is_relative_to(study.source)
        )

    def is_named_for(self, study: Study) -> bool:
        if self.manifest:
            return bool(re.fullmatch(rf"{re.escape(study.case)}(_\d+)?", self.folder.name))
        # Version 0.3 named a folder after the input, which is some part of the study's path.
        names = {study.case, *(re.sub(r"(?i)\.nii(\.gz)?$", "", part) for part in study.source.parts)}
        return any(re.fullmatch(rf"{re.escape(name)}(_study\d+)?(_\d+)?", self.folder.name) for name in names)

    def is_made_by(self, scan: Scan, model: Mapping[str, str]) -> bool:
        return self.manifest.get("provenance") == digest(provenance(scan, model))

    def lacks(self, groups: set[str], scan: Scan) -> set[str]:
        """Those of ``groups`` that have a file missing, or that name the patient as the headers no longer do."""
        lacking = {group for group in groups if not all((self.folder / name).is_file() for name in GROUPS[group])}
        return lacking | (
            groups & {"dicom"} if self.manifest.get("headers") != _headers_digest(scan, groups) else set()
        )

    def is_edited(self, name: str) -> bool:
        path = self.folder / name
        if not path.exists():
            return False
        if self.manifest:
            return not path.is_file() or file_digest(path) != self.manifest.get("files", {}).get(name)
        return name == MASK and not self._is_mask_as_written()

    def _is_mask_as_written(self) -> bool:
        """Without a checksum: it is from our writer, and has the volume that ``result.json`` gives."""
        try:
            with (self.folder / MASK).open("rb") as file:
                is_ours = bool(OUR_GZIP.match(file.read(32)))
            mask = read_volume(File(self.folder / MASK))
            return is_ours and bool(
                np.isclose(mask.grid.volume_ml(mask.stored), self.result["volume_ml"]["total"], 0.02, 0.01)
            )
        except (InputError, OSError, KeyError, TypeError):
            return False


def scan_key(scan: Scan) -> tuple:
    return scan.checksum, scan.series.get("uid")


def findings_digest(result: Mapping[str, Any]) -> str:
    return digest({key: value for key, value in result.items() if key != "source"})


def write_manifest(
    staged: Path, label: str, result: Any, staying: Mapping[str, str], groups: set[str], failure: str | None
) -> None:
    """Lists the files in ``staged``, and the checksums of those that are ``staying`` in the folder."""
    files = dict(staying) | {name: file_digest(staged / name) for name in OUR_FILES if (staged / name).exists()}
    manifest = {
        "format_version": FORMAT_VERSION,
        "input": label,
        "source": result.scan.source,
        "scan": dict(zip(("sha256", "uid"), scan_key(result.scan), strict=True)),
        "provenance": digest(provenance(result.scan, result.model)),
        "findings": findings_digest(result),
        "headers": _headers_digest(result.scan, groups),
        "files": files,
        "failure": failure,
    }
    write_json(staged / MANIFEST, manifest)


def move_into(folder: Path, staged: Path) -> None:
    """Brings a folder up to the staged manifest. It can be repeated after a kill.

    Only a file that is known to be ours and unchanged is replaced or deleted. Any other goes into a subfolder.
    """
    old, new = (read_json(each / MANIFEST).get("files", {}) for each in (folder, staged))
    for name in reversed(OUR_FILES):
        target, is_coming = folder / name, (staged / name).exists()
        if target.exists() and (is_coming or name not in new):
            found = file_digest(target) if target.is_file() else "no file"
            if found not in (old.get(name), new.get(name)):
                if name in new and new[name] == old.get(name):
                    continue  # A person's version of what we would write again.
                set_aside(target, folder / KEPT_FOLDER)
            elif not is_coming:
                target.unlink()
        if is_coming:
            (staged / name).replace(target)
    if (staged / DECISIONS).exists():
        (staged / DECISIONS).replace(folder / DECISIONS)
    (staged / MANIFEST).replace(folder / MANIFEST)


def set_aside(path: Path, folder: Path) -> Path:
    """Moves a file into ``folder``, under a name that is free there."""
    folder.mkdir(exist_ok=True)
    target, number = folder / path.name, 1
    while target.exists():
        target = folder / f"{(number := number + 1)}_{path.name}"
    return path.rename(target)


def _headers_digest(scan: Scan, groups: set[str]) -> str | None:
    if "dicom" not in groups or not scan.dicom_headers:
        return None
    from brainbleed.writers.dicom.source import headers_digest

    return headers_digest(scan)
