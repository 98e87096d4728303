"""Group documents by topic. The documents here describe scikit-learn's estimators."""

import inspect

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.utils import all_estimators

from truemeans import KMeans

documents = {name: inspect.getdoc(estimator) for name, estimator in all_estimators()}
words = TfidfVectorizer(stop_words="english", token_pattern=r"\b[a-z]{4,}\b", min_df=3, max_df=0.3)
X = words.fit_transform(documents.values())

model = KMeans(12, metric="cosine", random_state=0).fit(X)

names, distances = np.array(list(documents)), model.transform(X)
for topic, center in enumerate(model.cluster_centers_):
    keywords = words.get_feature_names_out()[np.argsort(-center)[:4]]
    members = np.flatnonzero(model.labels_ == topic)
    typical = names[members[np.argsort(distances[members, topic])[:3]]]
    print(f"{len(members):3} on {', '.join(keywords)}: {', '.join(typical)}")
