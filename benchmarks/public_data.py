"""Real data sets, built from public packages."""

import gzip
import os
from pathlib import Path

import numpy as np

FASHION = Path("/usr/share/datasets/fashion-mnist/train-images-idx3-ubyte.gz")
WORDNET = Path("/usr/share/wordnet")
EMBEDDER = "Xenova/all-MiniLM-L6-v2"
COLOUR_PHOTOGRAPHS = ("astronaut", "coffee", "chelsea", "immunohistochemistry")


def _installed(path, package):
    if not path.exists():
        raise SystemExit(f"{path} is missing: run `apt-get install {package}`")
    return path


def fashion():
    with gzip.open(_installed(FASHION, "dataset-fashion-mnist")) as file:
        pixels = np.frombuffer(file.read(), np.uint8, offset=16)
    return pixels.reshape(-1, 784).astype(np.float32)


def pixels():
    import skimage.data

    photographs = [getattr(skimage.data, name)().reshape(-1, 3) for name in COLOUR_PHOTOGRAPHS]
    return np.resize(np.concatenate(photographs), (1_000_000, 3)).astype(np.float32)


def grey_pictures():
    import cv2
    import skimage.data

    paths = sorted(Path(skimage.data.data_dir).iterdir())
    pictures = [path for path in paths if path.suffix in (".png", ".jpg")]
    return [cv2.imread(str(path), cv2.IMREAD_GRAYSCALE) for path in pictures]


def sift():
    import cv2

    detector = cv2.SIFT_create(contrastThreshold=0)
    descriptors = []
    for picture in grey_pictures():
        for view in (picture, picture[:, ::-1], picture[::-1]):
            found = detector.detectAndCompute(np.ascontiguousarray(view), None)[1]
            if found is not None:
                descriptors.append(found)
    descriptors = np.concatenate(descriptors)
    return descriptors[np.sort(np.random.default_rng(0).permutation(len(descriptors))[:200_000])]


def gloss_texts():
    return [
        line.partition("| ")[2].strip()
        for part in ("noun", "verb", "adj", "adv")
        for line in _installed(WORDNET / f"data.{part}", "wordnet-base").read_text().splitlines()
        if not line.startswith(" ")
    ]


def glosses():
    import onnxruntime
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    texts = gloss_texts()
    tokenizer = Tokenizer.from_file(hf_hub_download(EMBEDDER, "tokenizer.json")).compile()
    model = onnxruntime.InferenceSession(hf_hub_download(EMBEDDER, "onnx/model.onnx"))
    encoded = [tokenizer.encode(text, padding=None).ids for text in texts]
    lengths = np.array([len(row) for row in encoded])
    vectors = np.empty((len(texts), 384), np.float32)
    # Batches of one length need no padding.
    for length in np.unique(lengths):
        rows = np.flatnonzero(lengths == length)
        for batch in np.array_split(rows, -(-len(rows) // 64)):
            ids = np.array([encoded[row] for row in batch], np.int64)
            inputs = {
                "input_ids": ids,
                "attention_mask": np.ones_like(ids),
                "token_type_ids": np.zeros_like(ids),
            }
            vectors[batch] = model.run(None, inputs)[0].mean(axis=1)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def news():
    """TF-IDF of 20 Newsgroups, from the word counts in $NEWSGROUPS_COUNTS or by download."""
    import scipy.sparse
    from sklearn.datasets import fetch_20newsgroups
    from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer

    if path := os.environ.get("NEWSGROUPS_COUNTS"):
        counts = scipy.sparse.load_npz(path)
    else:
        posts = fetch_20newsgroups(subset="all", remove=("headers", "footers", "quotes")).data
        counts = CountVectorizer(min_df=3, stop_words="english").fit_transform(posts)
    return scipy.sparse.csr_matrix(TfidfTransformer().fit_transform(counts), dtype=np.float32)


def _token_vectors(model, name):
    from huggingface_hub import hf_hub_download
    from safetensors import safe_open

    with safe_open(hf_hub_download(model, "model.safetensors"), "numpy") as weights:
        return weights.get_tensor(name)


def words():
    return _token_vectors(
        "sentence-transformers/all-MiniLM-L6-v2", "embeddings.word_embeddings.weight"
    )


def tokens():
    return _token_vectors("distilbert/distilgpt2", "transformer.wte.weight")


def patches():
    """Squares of 8 x 8 pixels, half overlapping, from the photographs in grey."""
    import skimage.data
    from skimage.util import view_as_windows

    greys = (getattr(skimage.data, name)().mean(axis=2) for name in COLOUR_PHOTOGRAPHS)
    squares = [view_as_windows(grey, 8, step=4).reshape(-1, 64) for grey in greys]
    return np.concatenate(squares).astype(np.float32)


def codebook():
    """Every patch of 6 x 6 pixels in the photographs, less its mean and over its contrast."""
    import skimage.data
    from skimage.util import view_as_windows

    photographs = (getattr(skimage.data, name)() for name in COLOUR_PHOTOGRAPHS)
    squares = [view_as_windows(each, (6, 6, 3)).reshape(-1, 108) for each in photographs]
    X = np.concatenate(squares).astype(np.float32)
    X -= X.mean(axis=1, keepdims=True)
    return X / np.sqrt(X.var(axis=1, keepdims=True) + 100)


def definitions():
    """TF-IDF of WordNet's glosses: sparse rows of about seven words."""
    from sklearn.feature_extraction.text import TfidfVectorizer

    return TfidfVectorizer(min_df=20, stop_words="english").fit_transform(gloss_texts())
