"""Cluster the Palmer penguins by their measurements, and compare with their species.

Data: Kristen Gorman and Palmer Station LTER, packaged by Horst, Hill and Gorman (2020), CC0.
"""

import csv
from collections import Counter
from pathlib import Path

import numpy as np

import truemeans

MEASUREMENTS = ["bill_length_mm", "bill_depth_mm", "flipper_length_mm", "body_mass_g"]

with Path(__file__).with_name("penguins.csv").open(newline="") as file:
    penguins = [row for row in csv.DictReader(file) if row["body_mass_g"] != "NA"]
X = np.array([[penguin[name] for name in MEASUREMENTS] for penguin in penguins], float)

# Grams would outweigh millimetres, so give each column the same spread.
result = truemeans.kmeans((X - X.mean(axis=0)) / X.std(axis=0), 3)

print(f"{len(X)} penguins; three clusters explain {result.score:.0%} of their variance.")
for cluster, center in enumerate(result.centers * X.std(axis=0) + X.mean(axis=0)):
    species = Counter(penguins[i]["species"] for i in np.flatnonzero(result.labels == cluster))
    members = ", ".join(f"{count} {name}" for name, count in species.most_common())
    print(f"  bill {center[0]:.1f} mm, mass {center[3]:,.0f} g: {members}")
