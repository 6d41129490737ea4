"""Write a made-up cohort for docs/cohorts.md: the folders `infants` and `new_infants`.

Each infant has three visits. Its diet raises one metabolite, and shows nowhere else.
"""

from pathlib import Path

import numpy as np
import pandas as pd

DIETS = np.array(["breast milk", "formula"])
VISITS = 3


def write_cohort(folder: Path, n_infants: int, seed: int) -> pd.DataFrame:
    """Write a table for each assay, and return the sheet of samples."""
    rng = np.random.RandomState(seed)
    infant = np.arange(n_infants).repeat(VISITS)
    diet = infant % len(DIETS)
    samples = pd.Index([f"S{seed}{row:03}" for row in range(len(infant))], name="Sample")

    def assay(prefix: str, width: int) -> pd.DataFrame:
        # An infant's visits resemble each other, which is why folds must keep them together.
        values = rng.normal(size=(n_infants, width))[infant] + rng.normal(size=(len(infant), width))
        return pd.DataFrame(values, samples, [f"{prefix}_{n}" for n in range(1, width + 1)])

    genera, metabolites = assay("genus", 20), assay("metabolite", 10)
    metabolites["metabolite_1"] += 3 * diet
    folder.mkdir(exist_ok=True)
    genera[rng.random_sample(len(samples)) > 0.1].round(3).to_csv(folder / "genera.tsv", sep="\t")
    metabolites.round(3).to_csv(folder / "metabolites.tsv", sep="\t")
    return pd.DataFrame({"Subject": [f"P{n}" for n in infant], "diet": DIETS[diet]}, samples)


if __name__ == "__main__":
    write_cohort(Path("infants"), 60, seed=1).to_csv("infants/metadata.tsv", sep="\t")
    write_cohort(Path("new_infants"), 4, seed=2)
