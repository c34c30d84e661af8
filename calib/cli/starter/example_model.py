"""A stand-in for your own model: noisy logistic growth, printed as a table."""

import math
import random
import sys


def simulate(params: dict[str, float], seed: int) -> dict[str, list[float]]:
    rate, capacity, rng = params["rate"], params["capacity"], random.Random(seed)
    curve = [capacity / (1 + (capacity / 10 - 1) * math.exp(-rate * day)) for day in range(1, 11)]
    return {"size": [size * rng.gauss(1, 0.02) for size in curve]}


if __name__ == "__main__":
    outputs = simulate(
        {"rate": float(sys.argv[1]), "capacity": float(sys.argv[2])}, int(sys.argv[3])
    )
    print("day,size")
    for day, size in enumerate(outputs["size"], start=1):
        print(f"{day},{size}")
