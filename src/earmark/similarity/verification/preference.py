"""Choose which of several copies to keep."""

from collections.abc import Callable

from earmark.similarity.verification.profile import AudioProfile

# In order of precedence: the reason, the quantity to maximize, and the ratio that is significant.
_CRITERIA: tuple[tuple[str, Callable[[AudioProfile], float], float], ...] = (
    ("lossless", lambda profile: profile.format.is_lossless, 1.0),
    ("widest bandwidth", lambda profile: profile.bandwidth_hz, 1.05),
    ("most channels", lambda profile: profile.format.channels, 1.0),
    ("undamaged", lambda profile: profile.is_intact, 1.0),
    # The constant keeps a codec's spread of a short sound from counting.
    ("most complete", lambda profile: 5 + profile.audible_end - profile.audible_start, 1.01),
    ("highest bit depth", lambda profile: profile.format.bit_depth or 0, 1.0),
    ("highest bit rate", lambda p: 0 if p.format.is_lossless else p.format.bit_rate or 0, 1.05),
)


def select_best(profiles: list[AudioProfile]) -> tuple[int, str | None]:
    """Return the index of the best profile, and the criteria that decided; the first of a tie."""
    indices, reasons = list(range(len(profiles))), []
    for reason, get_value, ratio in _CRITERIA:
        best_value = max(get_value(profiles[index]) for index in indices)
        best = [index for index in indices if get_value(profiles[index]) * ratio >= best_value]
        if len(best) < len(indices):
            indices = best
            reasons.append(reason)
    return indices[0], ", ".join(reasons) or None
