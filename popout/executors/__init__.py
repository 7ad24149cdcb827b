"""Where work runs: a pool of processes, Ray Data, or a cluster."""
