"""How many cores this process may use."""


def available_cores() -> int:
    """Counts affinity masks and container quotas, which `os.cpu_count` does not."""
    from joblib import cpu_count

    return int(cpu_count())
