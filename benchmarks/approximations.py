"""What each faster mode costs: its cosine with exact ten-crop features, and the AUC on Ped2.

python -m benchmarks.approximations FRAMES MANIFEST... --out DIR
"""

import argparse
from pathlib import Path

import numpy as np

from vad_jax import extract, sweep

MODES = [("ten", "float32"), ("ten", "bfloat16"), ("dense", "float32"), ("center", "float32")]


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.approximations", description=__doc__)
    parser.add_argument("frames", type=Path)
    parser.add_argument("manifests", type=Path, nargs="+")
    parser.add_argument("--out", type=Path, required=True)
    given, exact = parser.parse_args(arguments), None
    for crops, precision in MODES:
        features = given.out / f"{crops}-{precision}"
        extract(given.frames, features, "imagenet", crops, precision)
        means = np.concatenate([np.load(x).mean(1) for x in sorted(features.rglob("*.npy"))])
        means /= np.linalg.norm(means, axis=1, keepdims=True)
        exact = means if exact is None else exact
        cosines = (means * exact).sum(1)
        runs = [(x, given.out / "runs" / features.name / x.stem) for x in given.manifests]
        results = [sweep("mil", x, out, features, seeds=2)[0]["metrics"] for x, out in runs]
        aucs = ", ".join(f"{100 * metrics['auc']['mean']:.1f}" for metrics in results)
        print(f"| `{crops}`, {precision} | {cosines.mean():.4f} | {cosines.min():.4f} | {aucs} |")


if __name__ == "__main__":
    main()
