"""The GPU benchmark's cases. Most are too large to build in good time without a card."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np
import torch

from benchmarks import public_data
from benchmarks.workloads import cached

EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
MILLION, TOKENS_IN_A_PHRASE = 10**6, 12


def _normal(*shape, seed):
    random = torch.Generator("cuda").manual_seed(seed)
    return torch.randn(*shape, generator=random, device="cuda")


def blobs(problems, n, d, count):
    groups = _normal(problems, n, seed=0).argsort() % count
    return 0.7 * _normal(count, d, seed=1)[groups] + _normal(problems, n, d, seed=2)


def made_up_embeddings():
    mixing = _normal(96, 768, seed=3) / torch.arange(1, 97, device="cuda")[:, None] ** 0.5
    return blobs(1, MILLION, 96, 30_000) @ mixing + 0.5 * _normal(MILLION, 768, seed=4)


def descriptors():
    """SIFT of scikit-image's pictures, in several sizes and mirrored."""
    import cv2

    def describe(picture):
        found = cv2.SIFT_create(contrastThreshold=0).detectAndCompute(picture, None)[1]
        return np.empty((0, 128), np.uint8) if found is None else found.astype(np.uint8)

    views = [
        cv2.resize(view, None, fx=size, fy=size, interpolation=cv2.INTER_CUBIC)
        for picture in public_data.grey_pictures()
        for view in (picture, picture[:, ::-1], picture[::-1].T)
        for size in (0.7, 1, 1.3)
    ]
    with ThreadPoolExecutor() as workers:
        found = np.concatenate(list(workers.map(describe, views)))
    return found[np.random.default_rng(0).permutation(len(found))[:MILLION]]


def phrases():
    """Embeddings of stretches of WordNet's glosses, which start at random places."""
    from transformers import BertModel, BertTokenizer

    tokenizer = BertTokenizer.from_pretrained(EMBEDDER)
    encoded = tokenizer(public_data.gloss_texts(), add_special_tokens=False)
    tokens = np.concatenate(encoded.input_ids)
    starts = np.random.default_rng(0).permutation(len(tokens) - TOKENS_IN_A_PHRASE)[:MILLION]
    ends = [0, 0], [tokenizer.cls_token_id, tokenizer.sep_token_id]
    stretches = tokens[starts[:, None] + np.arange(TOKENS_IN_A_PHRASE)]
    ids = torch.from_numpy(np.pad(stretches, ((0, 0), (1, 1)), constant_values=ends)).cuda()
    model = BertModel.from_pretrained(EMBEDDER).half().cuda().eval()
    with torch.inference_mode():
        vectors = torch.cat([model(part)[0].float().mean(dim=1) for part in ids.split(2**14)])
    return torch.nn.functional.normalize(vectors).half().cpu().numpy()


def stored(build, n=MILLION):
    return torch.from_numpy(cached(build)[:n]).cuda()[None]


class Case(NamedTuple):
    build: Callable  # It gives (problems, n, d).
    k: int
    dtype: torch.dtype = torch.float16

    def load(self):
        """The rows, and the starting centres."""
        Xs = self.build().to(self.dtype)
        return Xs, Xs[:, : self.k].contiguous()


CASES = {
    "blobs": Case(partial(blobs, 1, MILLION, 128, 1024), 1024),
    "blobs-8M": Case(partial(blobs, 1, 8 * MILLION, 128, 1024), 1024),
    "sift": Case(partial(stored, descriptors), 1024),
    "sift-float32": Case(partial(stored, descriptors), 1024, torch.float32),
    "sift-small": Case(partial(stored, descriptors, 100_000), 256),
    "phrases": Case(partial(stored, phrases), 1024),
    "phrases-4096": Case(partial(stored, phrases), 4096),
    "made-up": Case(made_up_embeddings, 4096),
    "batch": Case(partial(blobs, 64, 16_384, 64, 256), 256),
}
