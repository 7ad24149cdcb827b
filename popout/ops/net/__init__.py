"""The saliency networks: their definitions, training step and export. None of it imports Ray."""
