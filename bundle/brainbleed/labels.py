"""The values of a mask."""

SUBTYPES = {1: "epidural", 2: "subdural", 3: "intraparenchymal", 4: "intraventricular", 5: "subarachnoid"}
EPIDURAL, SUBDURAL, INTRAPARENCHYMAL, INTRAVENTRICULAR, SUBARACHNOID = SUBTYPES
UNSPECIFIED = 6
LABEL_NAMES = {**SUBTYPES, UNSPECIFIED: "unspecified"}
LABEL_VALUES = {name: value for value, name in LABEL_NAMES.items()}

# A network's first channels: a logit for blood, and one for each subtype. One that knows the anatomy goes on with a
# logit for each region, one for the patient's left, and one for edema.
BLOOD_CHANNELS = 1 + len(SUBTYPES)
REGIONS = (
    *("outside", "lobar", "basal_ganglia", "thalamus", "brainstem", "cerebellum"),
    *("lateral_ventricle", "third_ventricle", "fourth_ventricle", "extra_axial"),
)

# From the Okabe-Ito palette, which color-blind readers can tell apart.
LABEL_COLORS = {
    1: (230, 159, 0),
    2: (86, 180, 233),
    3: (213, 94, 0),
    4: (0, 158, 115),
    5: (240, 228, 66),
    6: (204, 121, 167),
}
