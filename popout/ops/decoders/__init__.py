"""One decoder for each image format. `ops/formats.py` says which reads what."""
