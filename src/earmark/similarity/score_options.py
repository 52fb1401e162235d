"""The user's choice of focus and factor weights."""

from dataclasses import dataclass

from earmark.errors import UsageError

ASPECTS = ("timbre", "pitch", "envelope", "texture")


@dataclass(frozen=True, slots=True)
class ScoreOptions:
    """Options that change a score. None selects the method's default."""

    #: The one of `ASPECTS` that dominates the acoustic factor.
    focus: str | None = None
    #: The weights of the order and interference factors. The three weights sum to 1.
    order: float | None = None
    interference: float | None = None

    def __post_init__(self) -> None:
        if self.focus is not None and self.focus not in ASPECTS:
            raise UsageError(f"invalid focus={self.focus!r}; choose from {', '.join(ASPECTS)}")
        weights = {"order": self.order, "interference": self.interference}
        explicit = {name: weight for name, weight in weights.items() if weight is not None}
        if not (all(weight >= 0 for weight in explicit.values()) and sum(explicit.values()) <= 1):
            values = ", ".join(f"{name}={weight}" for name, weight in explicit.items())
            raise UsageError(
                f"invalid weights: {values}; order and interference must be at least 0 "
                "and add up to at most 1"
            )

    def resolve_weights(self, *, order: float, interference: float) -> tuple[float, float, float]:
        """Return the acoustic, order and interference weights, given a method's defaults.

        A default weight is reduced if the sum with an explicit weight would exceed 1.
        """
        order = self.order if self.order is not None else min(order, 1 - (self.interference or 0))
        if self.interference is not None:
            interference = self.interference
        interference = min(interference, 1 - order)
        return max(0.0, 1 - order - interference), order, interference
