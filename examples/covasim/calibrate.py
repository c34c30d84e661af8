"""Calibrate Covasim to synthetic daily diagnoses and deaths. Needs `pip install covasim`."""

from epidemic import PARAMETERS, simulate

import calib

TRUTH = {"beta": 0.018, "lockdown": 0.4, "symp_prob": 0.1, "rel_death_prob": 3.0}

observed = simulate(TRUTH, seed=2020)
fit = calib.calibrate(simulate, PARAMETERS, observed, budget=40, workers=2, seed=1)
for name, value in fit.best.items():
    print(f"{name:15} fitted {value:6.4f}   true {TRUTH[name]:6.4f}")
