"""Reduce a photograph to 16 colours: python colours.py [PICTURE [OUTPUT]]

By default it takes one of scikit-learn's sample photographs, and writes sixteen-colours.png.
"""

import sys

import numpy as np
from PIL import Image
from sklearn.datasets import load_sample_image

import truemeans

path, output = [*sys.argv[1:], None, None][:2]
picture = np.asarray(Image.open(path).convert("RGB")) if path else load_sample_image("china.jpg")
output = output or "sixteen-colours.png"

# The bytes are read where they lie, with no conversion to floats.
result = truemeans.kmeans(picture.reshape(-1, 3), 16)

reduced = Image.fromarray(result.labels.reshape(picture.shape[:2]).astype(np.uint8))
reduced.putpalette(result.centers.round().astype(np.uint8).tobytes())
reduced.save(output)
print(f"16 colours keep {result.score:.1%} of the variance; see {output}")
