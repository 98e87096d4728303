"""The words that options take. This imports nothing, as `--help` reads it."""

EFFORTS = ("fast", "balanced", "best")
METRICS = ("euclidean", "cosine")
SEEDINGS = ("auto", "k-means++", "random")
EMPTY_RULES = ("keep", "relocate")
PICTURES = (".png", ".svg")
PHOTOS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG", ".webp": "WEBP", ".tif": "TIFF"}
