"""The values of a mask."""

SUBTYPES = {1: "epidural", 2: "subdural", 3: "intraparenchymal", 4: "intraventricular", 5: "subarachnoid"}
EPIDURAL, SUBDURAL, INTRAPARENCHYMAL, INTRAVENTRICULAR, SUBARACHNOID = SUBTYPES
UNSPECIFIED = 6
LABEL_NAMES = {**SUBTYPES, UNSPECIFIED: "unspecified"}
LABEL_VALUES = {name: value for value, name in LABEL_NAMES.items()}

# From the Okabe-Ito palette, which color-blind readers can tell apart.
LABEL_COLORS = {
    1: (230, 159, 0),
    2: (86, 180, 233),
    3: (213, 94, 0),
    4: (0, 158, 115),
    5: (240, 228, 66),
    6: (204, 121, 167),
}
