"""The embedding space before and after training: how posts cluster, and a map of them."""

import warnings

import numpy as np
from sklearn.neighbors import NearestNeighbors

from mtlhate.console import log
from mtlhate.errors import ModelError
from mtlhate.model.encoder import Encoder
from mtlhate.model.fast.frozen import FrozenEncoder
from mtlhate.model.pretrained import load_model
from mtlhate.scoring.detector import Detector

LEAST_POINTS = 10


def encoders(detector: Detector, pretrained: str | None) -> dict[str, Encoder]:
    """Without the pretrained encoder, unless the user named it, there is only the trained one."""
    trained, name = detector.model.encoder, pretrained or detector.model.training.get("encoder")
    try:
        if not name:
            raise ModelError("This model does not record its pretrained encoder.")
        before = Encoder(load_model(name, trained.pooling), trained.pooling, trained.window)
        if before.model.get_input_embeddings().weight.shape != trained.model.get_input_embeddings().weight.shape:
            raise ModelError(f"This model was not trained from '{name}'.")
    except ModelError as error:
        if pretrained:
            raise
        log.warning("%s Name it with --encoder to see the embeddings before training.", error)
        return {"after training": trained}
    before.to(trained.device).check()
    return {"before training": before, "after training": trained}


def embed(encoder: Encoder, detector: Detector, texts: list[str]) -> np.ndarray:
    """Of each post's first window."""
    posts = detector.prepare(texts)
    first = [posts.windows[index] for index in np.cumsum(posts.counts) - posts.counts]
    return FrozenEncoder(encoder, "fp32")(first).cpu().numpy()[posts.places]


def hopkins(points: np.ndarray, random: np.random.Generator) -> float:
    """About 0.5 for points spread evenly over their bounding box, and near 1 for clustered ones.

    Distances are not raised to the dimension, which in hundreds of dimensions would always give 0 or 1.
    """
    points = np.unique(points, axis=0)
    if len(points) < LEAST_POINTS:
        return float("nan")
    neighbours = NearestNeighbors(n_neighbors=1).fit(points)
    uniform = random.uniform(points.min(0), points.max(0), points.shape).astype(points.dtype)
    from_uniform, from_own = neighbours.kneighbors(uniform)[0].sum(), neighbours.kneighbors()[0].sum()
    return float(from_uniform / (from_uniform + from_own))


def project(points: np.ndarray, seed: int) -> np.ndarray:
    from sklearn.metrics.pairwise import cosine_distances

    with warnings.catch_warnings(action="ignore"):  # about seeds and threads
        import umap

        mapper = umap.UMAP(n_neighbors=min(15, len(points) - 1), metric="precomputed", random_state=seed)
        return mapper.fit_transform(cosine_distances(points))
