"""The values of a mask, and what they are called."""

import re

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
BRAIN, VENTRICLES = REGIONS[1:6], REGIONS[6:9]
REGION_CHANNELS = slice(BLOOD_CHANNELS, BLOOD_CHANNELS + len(REGIONS))
LEFT_CHANNEL, EDEMA_CHANNEL, ALL_CHANNELS = range(REGION_CHANNELS.stop, REGION_CHANNELS.stop + 3)

# From the Okabe-Ito palette, which color-blind readers can tell apart, with a true red for its second orange.
LABEL_COLORS = {
    1: (230, 159, 0),
    2: (86, 180, 233),
    3: (230, 30, 50),
    4: (0, 158, 115),
    5: (240, 228, 66),
    6: (204, 121, 167),
}
SNOMED_CODES = {
    EPIDURAL: ("82999001", "Epidural intracranial hemorrhage"),
    SUBDURAL: ("35486000", "Subdural intracranial hemorrhage"),
    INTRAPARENCHYMAL: ("274100004", "Cerebral hemorrhage"),
    INTRAVENTRICULAR: ("23276006", "Ventricular hemorrhage"),
    SUBARACHNOID: ("21454007", "Subarachnoid intracranial hemorrhage"),
    UNSPECIFIED: ("1386000", "Intracranial hemorrhage"),
}
# A name is known only as a whole: "subdural hygroma" and "scalp hematoma" are no intracranial blood.
BLOOD_WORDS = r"blood|bleed(ing)?|ha?emorrhages?|ha?ematomas?"
SPELLINGS = {
    "background": r"background|none|no (hemorrhage|haemorrhage|blood|bleed)",
    "epidural": r"epi ?dural|extra ?dural|edh",
    "subdural": r"sub ?dural|[ac]?sdh",
    "intraparenchymal": r"(intra ?)?parenchymal|intra ?cerebral|iph",
    "intraventricular": r"intra ?ventricular|ivh",
    "subarachnoid": r"sub ?arachnoid|t?sah",
    "unspecified": rf"unspecified|ich|(intra ?cranial |brain )?({BLOOD_WORDS})",
}


def label_called(name: str) -> int | None:
    """Our value for a label's name, as people spell it."""
    words = " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", re.sub(r"\(\w{3,4}\)", "", name))))
    for ours, pattern in SPELLINGS.items():
        if re.fullmatch(rf"((sub)?acute |chronic |traumatic )?({pattern})( ({BLOOD_WORDS}))?", words, re.I):
            return LABEL_VALUES.get(ours, 0)
    return None
