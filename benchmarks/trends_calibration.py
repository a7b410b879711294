"""How often the tests of trends call genes that do not change, and how often they find those that do."""

import sys
import warnings

import numpy as np
import pandas as pd
from harness import row, simulated
from trends_helpers import GIVEN, cells, counts, infer_lineages, infer_pseudotime, noise, run_test

import sincell_sc as scs

TESTS = ["association", "start_end", "diff_end", "pattern", "early"]
SEEDS = range(8)
SIZE = {"n_cells": 600, "n_genes": 500}
DATA = {
    "Noise, 4 counts a gene": lambda seed: noise(**SIZE, mean=4, theta=10, depth_sd=0.3, seed=seed),
    "Noise, 1 count, uneven depth": lambda seed: noise(**SIZE, seed=seed),
    "Noise, 0.2 counts, very uneven depth": lambda seed: noise(**SIZE, mean=0.2, depth_sd=0.8, seed=seed),
    "Fork, 4 counts": lambda seed: simulated("fork", **SIZE, rng=seed),
    "Fork, 0.3 counts": lambda seed: simulated("fork", **SIZE, mean_count=0.3, rng=seed),
    "Fork, 4 counts, 4,000 cells": lambda seed: simulated("fork", n_cells=4000, n_genes=500, rng=seed),
    "Gene modules, no trajectory": lambda seed: simulated("cloud", **SIZE, rng=seed),
}
WAYS = {"as tradeSeq": {"hold_out": False, "offset": "tmm"}, "held out, TMM": {"offset": "tmm"}, "default": {}}


def share(pvalues, level=0.05):
    pvalues = pd.Series(pvalues).dropna()
    return f"{100 * (pvalues < level).mean():.{1 + (level < 0.01)}f}" if len(pvalues) else "–"


def all_pvalues(adata):
    tests = TESTS if len(scs.get.trend_fits(adata).attrs["lineages"]) > 1 else TESTS[:2]
    table = pd.DataFrame({test: run_test(adata, test)["pvalue"] for test in tests}).reindex(columns=TESTS)
    return table.assign(changes=adata.var["program"] != "none" if "program" in adata.var else False)


def lineages():
    inferred(infer_lineages, "`tl.lineages`", list(DATA), list(WAYS))


def pseudotime():
    inferred(infer_pseudotime, "`tl.pseudotime`", list(DATA)[:-2], ["as tradeSeq", "default"])


def inferred(infer, title, names, ways):
    row(title, "Fit", *TESTS, "Power", header=True)
    for name in names:
        sets = [infer(DATA[name](seed), seed=seed) for seed in SEEDS]
        for way in ways:
            if way == "held out, TMM" and "uneven" not in name and "4,000" not in name:
                continue
            tables = []
            for adata in sets:
                scs.tl.trends(adata, require_trajectory=False, **WAYS[way])
                tables.append(all_pvalues(adata))
            table = pd.concat(tables)
            flat, changing = table[~table["changes"]], table[table["changes"]]
            row(name, way, *(share(flat[test]) for test in TESTS), share(changing["association"]))


def given():
    row("True pseudotime", "score", "score, p < 0.001", "Wald", *TESTS[1:], "Power: score", "Wald", header=True)
    for mean in 5, 0.5, 0.03:
        obs = cells(1000)
        obs["time"] = np.random.default_rng(0).beta(2, 3, len(obs))  # few cells at the ends
        wave = min(0.1 / np.sqrt(mean / (1 + mean / 4)), 1) * np.sin(2 * np.pi * obs[["time"]].to_numpy()) * 1.4
        adata = counts(obs, np.log(mean) + wave * (np.arange(7000) >= 6000))
        scs.tl.trends(adata, **GIVEN)
        table = all_pvalues(adata).assign(wald=run_test(adata, method="wald")["pvalue"])
        flat, waves = table[:6000], table[6000:]
        sizes = [share(flat["association"]), share(flat["association"], 0.001)]
        sizes += [share(flat[test]) for test in ["wald", *TESTS[1:]]]
        row(f"{mean:g} counts a cell", *sizes, share(waves["association"]), share(waves["wald"]))


def own():
    row("A line with its true pseudotime", 'offset="tmm"', "Default", "Runs that were detrended", header=True)
    for n_cells, mean in (600, 4), (1500, 4), (4000, 4), (4000, 0.3), (20_000, 1):
        flat, n_detrended = {"tmm": [], None: []}, 0
        for seed in SEEDS:
            adata = simulated("line", n_cells=n_cells, n_genes=500, mean_count=mean, rng=100 + seed)
            for offset, pvalues in flat.items():
                scs.tl.trends(adata, pseudotime="true_time", offset=offset)
                pvalues.extend(run_test(adata)["pvalue"][adata.var["program"] == "none"])
            n_detrended += scs.get.trend_fits(adata).attrs["offset"] == "tmm_detrended"
        row(f"{n_cells:,} cells, mean count {mean:g}", *map(share, flat.values()), f"{n_detrended} of {len(SEEDS)}")


def samples():
    row("3 against 3 samples", "Cells", "p < 0.001", "Samples", "p < 0.001", "Power with samples", header=True)
    settings = {
        "No sample effect": (0, 0, 0, False),
        "Levels differ, sd 0.2": (0.2, 0, 0, False),
        "Levels and slopes differ, sd varies by gene": (0.2, 0.3, 0.5, False),
        "The same, samples of 40 to 600 cells": (0.2, 0.3, 0.5, True),
    }
    for name, (level_sd, slope_sd, spread, uneven) in settings.items():
        rng, obs = np.random.default_rng(0), cells(1200)
        if uneven:
            obs["sample"] = rng.choice(6, len(obs), p=np.array([40, 60, 100, 150, 250, 600]) / 1200).astype(str)
            obs["condition"] = np.where(obs["sample"] < "3", "control", "treated")
        sample, time = obs["sample"].astype(int).to_numpy(), obs[["time"]].to_numpy()
        level, slope = rng.normal(size=(2, 6, 5000)) * rng.lognormal(0, spread, 5000)
        doubled = np.log(2) * np.outer(sample >= 3, np.arange(5000) >= 4000)
        trend = rng.normal(0.5, 1.2, 5000) + rng.normal(0, 1, 5000) * time
        adata = counts(obs, trend + level_sd * level[sample] + slope_sd * slope[sample] * (time - 0.5) + doubled)
        scs.tl.trends(adata, **GIVEN, condition="condition")
        by_cells, by_samples = (run_test(adata, "condition", sample_key=key)["pvalue"] for key in (None, "sample"))
        sizes = [share(pvalues[:4000], level) for pvalues in (by_cells, by_samples) for level in (0.05, 0.001)]
        row(name, *sizes, share(by_samples[4000:]))


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "(?s).*(pseudotime|lineage)", UserWarning)  # lineages through noise are odd
    print("Percent of unchanging genes with p < 0.05, and (power) of changing ones.")
    for study in lineages, pseudotime, given, own, samples:
        if study.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            study()
