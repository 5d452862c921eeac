"""The embedding space before and after training: how posts cluster, and a map of them."""

import warnings

import numpy as np
from sklearn.manifold import TSNE
from sklearn.metrics.pairwise import cosine_distances
from sklearn.neighbors import NearestNeighbors

from mtlhate.console import log, stage
from mtlhate.errors import ModelError
from mtlhate.model.encoder import Encoder
from mtlhate.model.fast.frozen import FrozenEncoder
from mtlhate.model.pretrained import load_model
from mtlhate.scoring.detector import Detector

MIN_POINTS = 10
UMAP_NEIGHBOURS = 15
MIN_UMAP_POINTS = 500
TSNE_PERPLEXITY = 30


def load_encoders(detector: Detector, pretrained_name: str | None) -> dict[str, Encoder]:
    """Return the encoder before and after training.

    If the pretrained one cannot be loaded, it is left out with a warning, unless the user named it.
    """
    trained = detector.model.encoder
    try:
        pretrained = _load_pretrained(pretrained_name or detector.model.training.get("encoder"), trained)
    except ModelError as error:
        if pretrained_name:
            raise
        log.warning("%s Name it with --encoder to see the embeddings before training.", error)
        return {"after training": trained}
    pretrained.to(trained.device).check()
    return {"before training": pretrained, "after training": trained}


def embed(encoder: Encoder, detector: Detector, texts: list[str]) -> np.ndarray:
    """Return a vector for each text, that of its first window."""
    posts = detector.prepare(texts)
    starts = np.cumsum(posts.counts) - posts.counts
    first_windows = [posts.windows[start] for start in starts]
    vectors = FrozenEncoder(encoder, "fp32")(first_windows).cpu().numpy()
    return vectors[posts.places]


def hopkins(points: np.ndarray, rng: np.random.Generator) -> float:
    """Compute the Hopkins statistic: about 0.5 for points spread evenly over their bounding box, near 1 for clusters.

    Distances are not raised to the dimension, which in hundreds of dimensions would always give 0 or 1.
    """
    points = np.unique(points, axis=0)
    if len(points) < MIN_POINTS:
        return float("nan")
    neighbours = NearestNeighbors(n_neighbors=1).fit(points)
    uniform = rng.uniform(points.min(axis=0), points.max(axis=0), points.shape).astype(points.dtype)
    uniform_distances, _ = neighbours.kneighbors(uniform)
    own_distances, _ = neighbours.kneighbors()
    return float(uniform_distances.sum() / (uniform_distances.sum() + own_distances.sum()))


def projection_for(points: int) -> str:
    """Name the method that projects so many points.

    UMAP compiles itself for over a minute when it is first used, which is out of proportion for a few points.
    """
    return "UMAP" if points >= MIN_UMAP_POINTS else "t-SNE"


def project(points: np.ndarray, seed: int) -> np.ndarray:
    """Project the points onto a plane, by their cosine distances."""
    distances = cosine_distances(points)
    if projection_for(len(points)) == "t-SNE":
        perplexity = min(TSNE_PERPLEXITY, (len(points) - 1) / 3)
        return TSNE(perplexity=perplexity, metric="precomputed", init="random", random_state=seed).fit_transform(
            distances
        )
    with (
        stage("Running UMAP, which takes a minute or more to compile on its first use"),
        warnings.catch_warnings(action="ignore"),  # UMAP warns that a seed limits it to one thread.
    ):
        import umap

        mapper = umap.UMAP(n_neighbors=UMAP_NEIGHBOURS, metric="precomputed", random_state=seed)
        return mapper.fit_transform(distances)


def _load_pretrained(name: str | None, trained: Encoder) -> Encoder:
    if not name:
        raise ModelError("This model does not record its pretrained encoder.")
    pretrained = Encoder(load_model(name, trained.pooling), trained.pooling, trained.window)
    if pretrained.model.get_input_embeddings().weight.shape != trained.model.get_input_embeddings().weight.shape:
        raise ModelError(f"This model was not trained from '{name}'.")
    return pretrained
