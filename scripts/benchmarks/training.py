"""Times preparing, training and evaluating."""

import json
from pathlib import Path

from benchmarks.timing import SCRATCH, bundle_arguments, measure, report

STEPS, EPOCHS, BATCH_SIZE = 15, 3, 12
STOCK_RECIPE = Path(__file__).with_name("stock_recipe.yaml")


def time_training(source: Path, scratch: Path) -> None:
    prepared = measure("-m", "brainbleed", "prepare", source, "-o", dataset := scratch / "data")
    report("`brainbleed prepare`", prepared.seconds, prepared.gigabytes)
    scored = measure(*bundle_arguments(["evaluate.json"], dataset_dir=dataset, output_dir=SCRATCH, split="validation"))
    report("`evaluate`, one fold", scored.seconds, scored.gigabytes)

    datalist = json.loads((dataset / "datalist.json").read_bytes())
    cases = [case | {key: str(dataset / case[key]) for key in ("image", "label")} for case in datalist["training"]]
    (tenfold := scratch / "tenfold").mkdir()
    (tenfold / "datalist.json").write_text(json.dumps({"training": cases * 10}))

    settings = {"epochs": EPOCHS, "steps_per_epoch": STEPS, "batch_size": BATCH_SIZE, "fold": -1, "settling_share": 0}
    folders = {"output_dir": SCRATCH, "cache_dir": scratch / "cache"}
    stock_seconds = None
    for name, overlays, data in (
        ("the stock recipe", [str(STOCK_RECIPE)], dataset),
        ("ours", [], dataset),
        ("ours, with each case listed ten times", [], tenfold),
    ):
        run = measure(*bundle_arguments(["train.json", *overlays], dataset_dir=data, **settings, **folders))
        seconds = run.seconds_between("train_loss") / STEPS
        speedup = f", {stock_seconds / seconds:.2f} x the stock recipe" if stock_seconds else ""
        report(
            f"a training step, {name}", seconds, run.gigabytes, f"{BATCH_SIZE / seconds:.0f} samples a second{speedup}"
        )
        stock_seconds = stock_seconds or seconds
