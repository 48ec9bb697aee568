"""Puts our tasks into MONAI Label."""

import logging
from pathlib import Path
from typing import Any

from monailabel.config import settings
from monailabel.interfaces.app import MONAILabelApp
from monailabel.tasks.activelearning.random import Random

from brainbleed import __version__
from brainbleed.errors import InputError
from brainbleed.findings.result import DISCLAIMER
from brainbleed.labeling.dicomweb import connect
from brainbleed.labeling.fine_tuning import FineTuneTask
from brainbleed.labeling.inference import SegmentTask
from brainbleed.labeling.uncertainty import MostUncertain
from brainbleed.labels import LABEL_VALUES
from brainbleed.weights import FOR_PATIENTS


class BrainbleedApp(MONAILabelApp):
    def __init__(self, app_dir: str, studies: str, conf: dict[str, str]) -> None:
        self._fine_tuning = {name: FineTuneTask(name, Path(app_dir) / "model" / name) for name in FOR_PATIENTS}
        description = f"Brain hemorrhage on head CT. {DISCLAIMER}"
        super().__init__(app_dir, studies, conf, "brainbleed", description, __version__, list(LABEL_VALUES))

    def init_infers(self) -> dict[str, SegmentTask]:
        return {name: SegmentTask(task.current_model) for name, task in self._fine_tuning.items()}

    def init_trainers(self) -> dict[str, FineTuneTask]:
        return self._fine_tuning

    def init_strategies(self) -> dict[str, Any]:
        scores = Path(self.app_dir) / "uncertainty.json"
        return {"uncertainty": MostUncertain(self._infers["default"], scores), "random": Random()}

    def init_remote_datastore(self) -> Any:
        return connect(self.studies, Path(self.app_dir) / "dicomweb")

    def on_init_complete(self) -> None:
        super().on_init_complete()
        # Slicer and OHIF show the log that MONAI Label's own launcher would keep.
        handler = logging.FileHandler(Path(settings.MONAI_LABEL_APP_DIR) / "logs" / "app.log")
        for name in ("task_train", "task_batch_infer", "brainbleed"):
            logging.getLogger(name).addHandler(handler)
            logging.getLogger(name).setLevel(logging.INFO)

    def infer(self, request: dict[str, Any], datastore: Any = None) -> dict[str, Any]:
        image = request["image"]
        if not Path(image).exists() and not (datastore or self.datastore()).get_image_uri(image):
            raise InputError(f"{image}: there is no such image among the studies")
        return super().infer(request, datastore)
