"""The mathematics: arrays in, arrays out. No Ray, no storage, no printing."""
