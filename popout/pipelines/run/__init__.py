"""`popout run`: saliency for every image of a source."""
