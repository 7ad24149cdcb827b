"""From an image and the wanted outputs to its row and files. Every pipeline shares this."""
