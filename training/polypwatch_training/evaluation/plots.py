"""The report's plots. Each takes the metrics of one or more sets of weights."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from polypwatch_training.evaluation.measuring import ALL
from polypwatch_training.plotting import draw_all

Results = Mapping[str, dict[str, Any]]


def plots(results: Results) -> dict[str, str]:
    return draw_all(
        results,
        {
            "Recall by polyp size, whole cascade": _sizes,
            "ROC of FSAD-Net": lambda axes, results: _roc(axes, results, "FSAD-Net"),
            "ROC of the feces/water gate": lambda axes, results: _roc(axes, results, "feces/water"),
            "Accuracy and AP against coverage": _coverage,
            "Reliability": _reliability,
        },
    )


def _sizes(axes: Axes, results: Results) -> None:
    for name, result in results.items():
        metrics = result["cascade"].get(ALL, {})
        bands = {
            title.removeprefix("recall, "): metric["value"]
            for title, metric in metrics.items()
            if title.startswith("recall, ") and metric["value"] is not None
        }
        if bands:
            axes.plot(list(bands), list(bands.values()), "o-", label=name)
    axes.set(ylabel="recall", ylim=(0, 1.02))


def _roc(axes: Axes, results: Results, gate: str) -> None:
    for name, result in results.items():
        for source, curve in result["roc"][gate].items():
            label = f"{name}, {source}: AUC {curve['auc']['value']:.3f}"
            axes.plot(curve["false_positive_rate"], curve["true_positive_rate"], label=label)
    axes.plot([0, 1], [0, 1], ":", color="grey")
    axes.set(xlabel="false positive rate", ylabel="true positive rate")


def _coverage(axes: Axes, results: Results) -> None:
    for index, (name, result) in enumerate(results.items()):
        if result["diagnosis"]:
            rows = result["diagnosis"]["coverage"]
            for key, title, style in (("accuracy", "accuracy", "o-"), ("ap", "AP", "s--")):
                coverages = [row["coverage"] for row in rows]
                values = [row[key] for row in rows]
                axes.plot(coverages, values, style, color=f"C{index}", label=f"{name}: {title}")
    axes.set(xlabel="coverage: the share of polyps that get a diagnosis")


def _reliability(axes: Axes, results: Results) -> None:
    for name, result in results.items():
        diagnosis = result["diagnosis"]
        if diagnosis:
            count, confidence, accuracy = np.array(diagnosis["reliability"]).T
            ece, mce = (diagnosis["figures"][key]["value"] for key in ("ECE", "MCE"))
            axes.plot(confidence, accuracy, label=f"{name}: ECE {ece:.3f}, MCE {mce:.3f}")
            axes.scatter(confidence, accuracy, s=10 + 200 * count / count.sum())
    axes.plot([0, 1], [0, 1], ":", color="grey")
    axes.set(xlabel="confidence", ylabel="accuracy")
