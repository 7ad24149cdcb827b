"""How many cores this process may use."""


def available_cores() -> int:
    """Count the usable cores. Unlike `os.cpu_count`, this heeds affinity and container quotas."""
    from joblib import cpu_count

    return int(cpu_count())
