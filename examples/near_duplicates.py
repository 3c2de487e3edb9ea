"""Removes near-duplicates from a set of embeddings. Usage: near_duplicates.py [DEVICE]"""

import sys

import numpy as np

import hotloop as hl

device = sys.argv[1] if len(sys.argv) > 1 else None
rng = np.random.default_rng(0)

# Stand-ins for 5,000 documents on 50 topics, followed by 500 lightly edited copies.
documents = rng.normal(size=(50, 128))[rng.integers(50, size=5000)] + rng.normal(size=(5000, 128))
copies = documents[rng.integers(5000, size=500)] + 0.1 * rng.normal(size=(500, 128))
embeddings = np.vstack([documents, copies]).astype(np.float32)

_, indices, offsets = hl.radius_neighbors(
    embeddings, embeddings, 0.02, "cosine", exclude_self=True, device=device
)

# Keep each row unless an earlier row that was kept is near it.
kept = np.ones(len(embeddings), bool)
for row in np.flatnonzero(np.diff(offsets)):
    near = indices[offsets[row] : offsets[row + 1]]
    kept[row] = not kept[near[near < row]].any()
print(f"kept {kept.sum()} of {len(kept)} rows, and {kept[len(documents) :].sum()} of the copies")
