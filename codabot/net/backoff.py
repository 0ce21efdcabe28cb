"""How long to wait before trying something again."""

from datetime import timedelta


def backoff(failures: int, first: timedelta, longest: timedelta) -> timedelta:
    """`first` after one failure, and twice as long after each further one in a row, up to `longest`."""
    wait = first
    for _ in range(failures - 1):
        if wait >= longest:
            break
        wait *= 2
    return min(wait, longest)
