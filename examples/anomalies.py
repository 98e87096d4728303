"""Rank rows by how unusual they are: their distance to the nearest centre of ordinary rows."""

import numpy as np
from sklearn.datasets import load_digits

from truemeans import KMeans

digits = load_digits().images
ordinary, new = digits[:1500], digits[1500:].copy()
turned = [20, 90, 160, 230, 290]
new[turned] = np.rot90(new[turned], axes=(1, 2))

model = KMeans(40, random_state=0).fit(ordinary.reshape(-1, 64))
scores = model.transform(new.reshape(-1, 64)).min(axis=1)

print(f"Of {len(new)} new digits, five lie on their side. The most unusual are:")
for row in np.argsort(-scores)[:8]:
    print(f"  digit {row:3}, at {scores[row]:.1f}", "(on its side)" * (row in turned))
