"""A name or a folder becomes something that predicts."""
