"""The saliency network: its definition, training step and export. None of it imports Ray."""
