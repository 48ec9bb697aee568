"""The MONAI Label app. Importing this package makes MONAI Label importable."""

from brainbleed.labeling.compatibility import make_monailabel_importable

make_monailabel_importable()
