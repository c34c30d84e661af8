"""Fit time and error of `EluNetwork` on a smooth function of seven inputs, beside `Linear`."""

import time

import numpy as np
import pandas as pd
import torch

from surrogates import EluNetwork, Linear

NOISE = 0.02


def smooth(X: np.ndarray) -> np.ndarray:
    decay = X @ [0.1, 0.5, 0.3, 0.3, 0.05, 0.05, 0.02] + 0.8 * X[:, 1] * X[:, 2]
    return 12 * np.exp(-decay) + 0.5 * np.sin(3 * X[:, 3] + X[:, 0])


def main() -> None:
    torch.set_num_threads(1)
    start = time.process_time()
    EluNetwork(max_steps=1).fit([[0], [1]], [0, 1])
    print(f"Loading PyTorch's optimisers, once a process: {time.process_time() - start:.1f} s")
    rng, rows = np.random.default_rng(1), []
    for points in (20, 100, 500, 3000):
        X = rng.random((points + 2000, 7))
        y = rng.normal(smooth(X), NOISE)
        for model in (EluNetwork(), Linear()):
            start = time.process_time()
            model.fit(X[:points], y[:points])
            seconds = time.process_time() - start
            error = np.sqrt(np.mean((model.predict(X[points:]) - y[points:]) ** 2))
            rows.append((points, type(model).__name__, seconds, error / NOISE))
    table = pd.DataFrame(rows, columns=["points", "model", "fit s", "held-out RMSE / noise"])
    print(table.round(2).to_string(index=False))


if __name__ == "__main__":
    main()
