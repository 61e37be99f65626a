"""The ROC and precision-recall curves, sized for a paper's column."""

from io import BytesIO
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

from vad_jax.evaluation.metrics import Curve, Metrics
from vad_jax.files import atomic

# Each figure's file name, title, axis labels, and its metric's short name and key.
KINDS = [
    ("roc", "ROC curve", "False positive rate", "True positive rate", "AUC", "auc"),
    ("precision_recall", "Precision and recall", "Recall", "Precision", "AP", "average_precision"),
]


def write_curves(folder: Path, curves: tuple[Curve, Curve], metrics: Metrics) -> dict[str, bytes]:
    """Saves each curve as a PDF, and gives each as SVG, by its title."""
    pictures = {}
    for (name, title, across, up, short, key), curve in zip(KINDS, curves, strict=True):
        figure = Figure((3.4, 3.1), layout="constrained")
        axes = figure.subplots()
        style = "default" if name == "roc" else "steps-post"
        label = f"{short} {100 * metrics[key]:.2f}, by {metrics['level']}"
        axes.plot(*curve, color="#1f5fbf", drawstyle=style, label=label)
        if name == "roc":
            axes.plot([0, 1], [0, 1], ":", color="grey", linewidth=0.8)
        axes.set(xlabel=across, ylabel=up, xlim=(-0.01, 1), ylim=(0, 1.01))
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(frameon=False)
        # Journals refuse Matplotlib's default Type 3 fonts.
        with rc_context({"pdf.fonttype": 42}), atomic(folder / f"{name}.pdf") as partial:
            figure.savefig(partial, format="pdf")
        figure.savefig(picture := BytesIO(), format="svg")
        pictures[title] = picture.getvalue()
    return pictures
