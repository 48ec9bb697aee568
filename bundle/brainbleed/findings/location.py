"""Says where in the head blood lies."""

import numpy as np

from brainbleed.imaging.anatomy import Anatomy
from brainbleed.labels import BRAIN, EPIDURAL, INTRAPARENCHYMAL, INTRAVENTRICULAR, SUBARACHNOID, SUBDURAL, VENTRICLES

MAX_PLACES = 2000
CISTERN_MM = 18  # From the brainstem or the third ventricle.
CAPSULES_MM = 7  # The white matter this near to the basal ganglia or the thalamus counts as theirs.
MIN_SHARE = 0.02
BELOW_TENTORIUM = ("brainstem", "cerebellum")
LOCATIONS = (
    *BRAIN,
    *("lateral", "third", "fourth"),
    *("convexity", "falx", "tentorium", "posterior_fossa"),
    *("sulci", "cisterns"),
)


def volumes_by_location(label: int, places: np.ndarray, voxel_ml: np.ndarray, anatomy: Anatomy) -> dict[str, float]:
    """The milliliters of a lesion in each location that has a fiftieth of it or more, the largest first."""
    chosen = np.random.default_rng(0).permutation(len(places))[:MAX_PLACES]
    if not (distances := _distances(label, places[chosen], anatomy)):
        return {}
    volumes = np.bincount(np.argmin(list(distances.values()), axis=0), voxel_ml[chosen], len(distances))
    volumes *= volumes >= MIN_SHARE * volumes.sum()
    found = zip(distances, (volumes * voxel_ml.sum() / volumes.sum()).tolist(), strict=True)
    return {name: ml for name, ml in sorted(found, key=lambda item: -item[1]) if ml}


def in_words(location: str | None) -> str:
    return f"{location} ventricle" if f"{location}_ventricle" in VENTRICLES else (location or "").replace("_", " ")


def _distances(label: int, places: np.ndarray, anatomy: Anatomy) -> dict[str, np.ndarray]:
    """For each location that this subtype can have. The nearest is a place's own."""
    if label == INTRAPARENCHYMAL:
        distances = {name: anatomy.distance_to(places, name) for name in BRAIN}
        is_deep = np.minimum(distances["basal_ganglia"], distances["thalamus"]) < CAPSULES_MM
        return distances | {"lobar": np.where(is_deep, np.inf, distances["lobar"])}
    if label == INTRAVENTRICULAR:
        return {name.removesuffix("_ventricle"): anatomy.distance_to(places, name) for name in VENTRICLES}
    if label == SUBARACHNOID:
        to_stem = anatomy.distance_to(places, "brainstem", "third_ventricle")
        return {"sulci": np.full(len(places), CISTERN_MM), "cisterns": to_stem}
    if label not in (EPIDURAL, SUBDURAL):
        return {}
    to_skull, to_cerebrum = anatomy.distance_to(places, "outside"), anatomy.distance_to(places, "lobar")
    to_cerebellum = anatomy.distance_to(places, *BELOW_TENTORIUM)
    is_below = to_cerebellum < to_cerebrum
    under_skull = {
        "convexity": np.where(is_below, np.inf, to_skull),
        "posterior_fossa": np.where(is_below, to_skull, np.inf),
    }
    if label == EPIDURAL:
        return under_skull
    to_falx = np.where(is_below, np.inf, anatomy.distance_to_divide(places))
    return under_skull | {"falx": to_falx, "tentorium": np.maximum(to_cerebellum, to_cerebrum)}
