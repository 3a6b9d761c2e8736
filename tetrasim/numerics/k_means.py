"""K-means, for every codebook that we train."""

from typing import Any

import numpy as np


def k_means(points: np.ndarray, count: int, seed: int, **settings: Any) -> Any:
    """A fitted `sklearn.cluster.KMeans`, the same in each run."""
    from sklearn.cluster import KMeans
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1):  # sums taken in another order would give other clusters
        return KMeans(count, n_init=1, random_state=seed % 2**32, **settings).fit(points)
