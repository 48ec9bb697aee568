"""``brainbleed evaluate`` and ``brainbleed train``: the bundle's workflows, on data that need not be prepared yet."""

import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tqdm import tqdm

from brainbleed.errors import InputError
from brainbleed.evaluation.figures import Rows, counts
from brainbleed.evaluation.held_out import UNSEEN
from brainbleed.evaluation.scores import summarize
from brainbleed.evaluation.thresholds import choose_thresholds, score_case, sweep
from brainbleed.files import read_json, write_json
from brainbleed.inference.segmenter import load_segmenter
from brainbleed.prepare.checksums import case_digest
from brainbleed.prepare.datalist import DATALIST, NO_FOLD, load_cases
from brainbleed.prepare.dataset import prepare
from brainbleed.training.launch import Run
from brainbleed.training.record import BEST, Cases, check_output_dir
from brainbleed.weights import load_model

MIN_SCANS_OF_EACH_KIND = 5


def evaluate(source: Path, output: Path, model: str | Path, **options: Any) -> None:
    """Scores every scan that the model was not trained on. ``options`` are those of :func:`prepare`."""
    load_model(model)
    with tempfile.TemporaryDirectory() as scratch:
        dataset, notes = source, []
        if not (source / DATALIST).is_file():
            notes = prepare(source, dataset := Path(scratch) / "data", **options).splitlines()[:-1]
            print(*notes, sep="\n")
        run = Run(["evaluate.json"], dataset_dir=dataset, output_dir=output, model=Path(model), split=UNSEEN)
        if left_out := len(load_cases(dataset, "all", NO_FOLD)) - len(run["validate#dataset"]):
            notes.append(f"{left_out} more scans are left out, since the model was trained on their patients.")
        run["validate#handlers"][-1].notes = notes
        run.run()


def train(source: Path, output: Path, settings: Mapping[str, Any], **options: Any) -> None:
    """Trains or resumes, says what that gained on the held-out scans, and chooses the thresholds on them."""
    if taken := {"dataset_dir", "output_dir", "config_file"} & set(settings):
        raise InputError(f"--{taken.pop()} cannot be given; give DATA and -o, or use `python -m monai.bundle run`")
    check_output_dir(output)
    dataset = source if (source / DATALIST).is_file() else _prepared_in(output / "data", source, options)
    has_folds = len({case.get("fold") for case in load_cases(dataset, "training", NO_FOLD)}) > 1
    run = Run(
        ["train.json"], **{"fold": 0 if has_folds else NO_FOLD, **settings}, dataset_dir=dataset, output_dir=output
    )
    run.record.check()
    cases, start = run["validate#cases"], run["start"]
    before = _scores(start.path, cases) if start and cases else None
    if before:
        print(f"Before: {_in_words(before)}")
    run.finish_training()
    if not cases:
        print("No scan was held out, so there is no score, and the thresholds stay as they were.")
        return
    after = _scores(output / BEST, cases)
    print(*[f"Before: {_in_words(before)}"] if before else [], f"After:  {_in_words(after)}", sep="\n")
    print("These scans chose the weights, so the figures are development figures. Test on other patients.")
    print(_calibrate(output / BEST, cases, after))


def _prepared_in(dataset: Path, source: Path, options: Mapping[str, Any]) -> Path:
    """What an earlier start of the run has prepared there must be the same."""
    if not (dataset / DATALIST).is_file():
        print(prepare(source, dataset, **options))
        return dataset
    with tempfile.TemporaryDirectory() as scratch:
        prepare(source, again := Path(scratch) / "data", **options)
        earlier, now = (list(map(case_digest, load_cases(each, "all", NO_FOLD))) for each in (dataset, again))
    if earlier != now:
        raise InputError(f"{dataset.parent}: it is from a run with other scans or labels; choose another folder")
    return dataset


def _scores(weights: Path, cases: Cases) -> Rows:
    segmenter = load_segmenter(weights)
    return [score_case(segmenter, case) for case in tqdm(cases, "Scoring", unit="scan", disable=None, leave=False)]


def _in_words(rows: Rows) -> str:
    found, missed, alarms, normal = counts(rows).values()
    dice = f"mean Dice {summarize(rows)['mean_dice']:.2f}, " if found + missed else ""
    return f"{dice}{found} of {found + missed} bleeds found, {alarms} of {alarms + normal} normal scans marked"


def _calibrate(weights: Path, cases: Cases, scores: Rows) -> str:
    with_blood = sum(row["true_ml"] > 0 for row in scores)
    if min(with_blood, len(scores) - with_blood) < MIN_SCANS_OF_EACH_KIND:
        return (
            f"The thresholds stay as they were: choosing them takes {MIN_SCANS_OF_EACH_KIND} held-out scans with blood "
            "and as many without."
        )
    segmenter, description = load_segmenter(weights), read_json(weights.with_suffix(".json"))
    progress = tqdm(cases, "Choosing the thresholds", unit="scan", disable=None, leave=False)
    chosen = choose_thresholds([row for case in progress for row in sweep(segmenter, description["thresholds"], case)])
    write_json(weights.with_suffix(".json"), description | {"thresholds": description["thresholds"] | chosen})
    return "The thresholds are now chosen on them too: " + ", ".join(
        f"{name} {value}" for name, value in chosen.items()
    )
