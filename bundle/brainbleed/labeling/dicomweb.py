"""Studies on a DICOMweb server. MONAI Label's own conversions misplace tilted slices, so these use our reader."""

import re
import tempfile
import threading
from pathlib import Path
from typing import Any

import requests
from monailabel.config import settings
from monailabel.datastore.dicom import DICOMwebClientX, DICOMWebDatastore
from monailabel.datastore.local import LocalDatastore
from monailabel.endpoints import infer as infer_endpoint
from monailabel.interfaces.datastore import DefaultLabelTag
from pydicom.dataset import Dataset

from brainbleed import __version__
from brainbleed.errors import InputError, first_line
from brainbleed.files import atomic
from brainbleed.imaging.nifti_header import nifti_header
from brainbleed.imaging.orthogonal_grid import OrthogonalGrid
from brainbleed.imaging.scan import AIR_HU
from brainbleed.labeling.saved_labels import saved_mapping
from brainbleed.privacy import quiet_headers
from brainbleed.readers import load_label, load_scan
from brainbleed.writers.dicom.segmentation import build_segmentation
from brainbleed.writers.dicom.source import Origin
from brainbleed.writers.nifti import save_nifti

UID = re.compile(r"\d+(\.\d+)+")


def source_of(image: Path) -> Path:
    """The DICOM that a served image was made from, whose headers tell of contrast and holes; else the image."""
    series = image.with_name(image.name.removesuffix(".nii.gz"))
    return series if UID.fullmatch(series.name) and series.is_dir() else image


def connect(url: str, cache: Path) -> "SeriesStore":
    session = requests.Session()
    if settings.MONAI_LABEL_DICOMWEB_USERNAME:
        session.auth = settings.MONAI_LABEL_DICOMWEB_USERNAME, settings.MONAI_LABEL_DICOMWEB_PASSWORD
    client = DICOMwebClientX(url, session)
    client.set_http_retry_params(retry=False)
    infer_endpoint.nifti_to_dicom_seg = _segmentation_file
    return SeriesStore(client, settings.MONAI_LABEL_DICOMWEB_SEARCH_FILTER, str(cache))


class SeriesStore(DICOMWebDatastore):
    """Serves each series as an orthogonal NIfTI. A final label is kept here for training, and stored as a SEG."""

    _downloading = threading.Lock()

    # Segmentations that are on the server already may be a model's, so only those submitted here count as labels.
    get_labeled_images = LocalDatastore.get_labeled_images
    get_label_uri = LocalDatastore.get_label_uri
    datalist = LocalDatastore.datalist

    def list_images(self) -> list[str]:
        try:
            found = self._client.search_for_series(search_filters=self._search_filter, get_remaining=True)
        except requests.RequestException as error:
            raise InputError(f"{self.name()}: the DICOMweb server does not answer ({first_line(error)})") from None
        return [str(Dataset.from_json(series).SeriesInstanceUID) for series in found]

    def get_image_uri(self, image_id: str) -> str:
        if not UID.fullmatch(image_id):
            return ""
        series = Path(self._datastore.image_path()).resolve() / image_id
        with self._downloading:
            if image_id not in self._datastore.objects:
                matches = self._client.search_for_series(search_filters={"SeriesInstanceUID": image_id})
                if not matches:
                    return ""
                if not series.exists():
                    self._download(str(Dataset.from_json(matches[0]).StudyInstanceUID), series)
                scan = load_scan(series)
                served = OrthogonalGrid(scan.grid)
                with tempfile.TemporaryDirectory() as folder:
                    save_nifti(
                        file := Path(folder, "image.nii.gz"),
                        served.resample(scan.hu, AIR_HU),
                        nifti_header(served.grid),
                    )
                    self.add_image(image_id, str(file), self._dicom_info(image_id))
        return f"{series}.nii.gz"

    def _download(self, study_uid: str, series: Path) -> None:
        with atomic(series) as staged:
            staged.mkdir()
            for number, instance in enumerate(self._client.iter_series(study_uid, series.name)):
                instance.save_as(staged / f"{number}.dcm")

    def save_label(self, image_id: str, label_filename: str, label_tag: str, label_info: dict[str, Any]) -> str:
        image = self.get_image_uri(image_id)
        if not image:
            raise InputError(f"{image_id}: there is no such series on the server")
        if label_filename.endswith(".bin"):
            raise InputError("a raw .bin label does not say where it lies; send NIfTI or NRRD")
        label_id = LocalDatastore.save_label(self, image_id, label_filename, label_tag, label_info)
        if label_tag == DefaultLabelTag.FINAL:
            label = Path(label_filename)
            self._client.store_instances(
                [_segmentation(source_of(Path(image)), label, saved_mapping(label, label_info), "SEMIAUTOMATIC")]
            )
        return label_id


def _segmentation(series: Path, label: Path, mapping: dict[int, int] | None, algorithm_type: str) -> Dataset:
    """A label on the served grid, as a SEG on the source slices."""
    scan = load_scan(series)
    served = OrthogonalGrid(scan.grid)
    mask = served.to_source(load_label(label, served.grid, mapping))
    model = {"name": "in MONAI Label", "version": __version__}
    with quiet_headers():
        origin = Origin(scan, mask, [algorithm_type, model])
        return build_segmentation(origin, f"{algorithm_type.lower()} label", model, algorithm_type, scan.limitations)


def _segmentation_file(series: str, label: str, *_: Any, **__: Any) -> str:
    """Stands in for MONAI Label's conversion behind ``output=dicom_seg``."""
    source = Path(series)
    path = source.parent / "segmentations" / f"{source.name}.dcm"
    with atomic(path) as staged:
        _segmentation(source, Path(label), None, "AUTOMATIC").save_as(staged)
    return str(path)
