"""One adapter for each library. It does its imports and returns the call that is timed."""

import numpy as np
import scipy.sparse


class UnsupportedError(Exception):
    """This contender cannot take this input."""


def _dense_only(X, dtype):
    if scipy.sparse.issparse(X):
        raise UnsupportedError
    return np.ascontiguousarray(X, dtype)


def truemeans_fit(X, start, iterations, **options):
    from truemeans import kmeans

    return lambda: kmeans(X, init=start, max_iter=iterations, **options).centers


def _estimator_fit(estimator, X, start, iterations, algorithm="lloyd"):
    options = {"init": start, "n_init": 1, "max_iter": iterations, "tol": 0, "algorithm": algorithm}
    return lambda: estimator(len(start), **options).fit(X).cluster_centers_


def sklearn_fit(X, start, iterations):
    from sklearn.cluster import KMeans

    return _estimator_fit(KMeans, X, start, iterations)


def elkan_fit(X, start, iterations):
    from sklearn.cluster import KMeans

    if X.shape[0] * len(start) > 1e9:  # Its bounds would take over 4 GB.
        raise UnsupportedError
    return _estimator_fit(KMeans, X, start, iterations, "elkan")


def intelex_fit(X, start, iterations):
    from sklearnex.cluster import KMeans

    return _estimator_fit(KMeans, X, start, iterations)


def faiss_fit(X, start, iterations, name="Kmeans"):
    import faiss

    X = _dense_only(X, np.float32)
    given = {"init_centroids": start.astype(np.float32)} if name == "Kmeans" else {}

    def fit():
        limits = {"max_points_per_centroid": len(X), "min_points_per_centroid": 1}
        model = getattr(faiss, name)(X.shape[1], len(start), niter=iterations, **limits)
        model.train(X, **given)
        return model.centroids

    return fit


def faiss_super_fit(X, start, iterations):
    if X.shape[1] < 32:  # It prunes by leading columns, and refuses narrow rows.
        raise UnsupportedError
    return faiss_fit(X, start, iterations, "SuperKmeans")


def superkmeans_fit(X, start, iterations):
    from superkmeans import SuperKMeans

    X = _dense_only(X, np.float32)
    plain = {"hierarchical": False, "sampling_fraction": 1.0, "early_termination": False}
    return lambda: SuperKMeans(len(start), X.shape[1], iters=iterations, **plain).train(X)


def _mlpack_fit(algorithm, widest):
    def adapter(X, start, iterations):
        import mlpack

        X = _dense_only(X, np.float64)
        if X.shape[1] > widest:  # Minutes a run, and far behind.
            raise UnsupportedError
        return lambda: mlpack.kmeans(
            clusters=len(start),
            input_=X,
            initial_centroids=start.astype(np.float64),
            max_iterations=iterations,
            algorithm=algorithm,
            allow_empty_clusters=True,
            labels_only=True,
            copy_all_inputs=True,  # Otherwise it frees the array that it was given.
        )["centroid"]

    return adapter


def scipy_fit(X, start, iterations):
    from scipy.cluster.vq import kmeans2

    X = _dense_only(X, X.dtype)
    return lambda: kmeans2(X, start.copy(), iter=iterations, minit="matrix")[0]


def truemeans_assign(X, centers, _):
    from truemeans import assign

    return lambda: assign(X, centers)


def _estimator_assign(estimator, X, centers):
    rows = np.tile(centers, (2, 1))  # A fit to these leaves the centres where they are.
    rows = scipy.sparse.csr_matrix(rows) if scipy.sparse.issparse(X) else rows
    model = estimator(len(centers), init=centers, n_init=1, max_iter=1).fit(rows)
    return lambda: model.predict(X)


def sklearn_assign(X, centers, _):
    from sklearn.cluster import KMeans

    return _estimator_assign(KMeans, X, centers)


def intelex_assign(X, centers, _):
    from sklearnex.cluster import KMeans

    return _estimator_assign(KMeans, X, centers)


def faiss_assign(X, centers, _):
    import faiss

    X = _dense_only(X, np.float32)
    index = faiss.IndexFlatL2(X.shape[1])
    index.add(centers.astype(np.float32))
    return lambda: index.search(X, 1)[1][:, 0]


def scipy_assign(X, centers, _):
    from scipy.cluster.vq import vq

    X = _dense_only(X, X.dtype)
    return lambda: vq(X, centers, check_finite=False)[0]


CONTENDERS = {
    "lloyd": {
        "truemeans": truemeans_fit,
        "scikit-learn": sklearn_fit,
        "elkan": elkan_fit,
        "intelex": intelex_fit,
        "faiss": faiss_fit,
        "pelleg-moore": _mlpack_fit("pelleg-moore", widest=10),
        "hamerly": _mlpack_fit("hamerly", widest=20),
        "scipy": scipy_fit,
        "superkmeans": superkmeans_fit,
        "faiss-super": faiss_super_fit,
    },
    "assign": {
        "truemeans": truemeans_assign,
        "scikit-learn": sklearn_assign,
        "intelex": intelex_assign,
        "faiss": faiss_assign,
        "scipy": scipy_assign,
    },
}
# They prune by approximation, and pick their own starting centres.
INEXACT = {"superkmeans", "faiss-super"}
