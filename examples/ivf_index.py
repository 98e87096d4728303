"""Train the centres of a faiss IVF index with truemeans. It needs `pip install faiss-cpu`."""

import faiss
import numpy as np

import truemeans

random = np.random.default_rng(0)
vectors = (random.normal(size=(50_500, 10)) @ random.normal(size=(10, 64))).astype(np.float32)
queries, stored = vectors[:500], vectors[500:]

centers = truemeans.kmeans(stored, 256).centers

# An index whose quantizer already holds its centres needs no training.
quantizer = faiss.IndexFlatL2(64)
quantizer.add(centers.astype(np.float32))
index = faiss.IndexIVFFlat(quantizer, 64, len(centers))
index.add(stored)
index.nprobe = 8

found, truth = index.search(queries, 1)[1], faiss.knn(queries, stored, 1)[1]
print(f"Searching 8 of 256 lists finds the nearest neighbour of {(found == truth).mean():.0%}")
