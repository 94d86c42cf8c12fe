"""What a user may choose about training."""

from dataclasses import dataclass

from gpucad.choices import SvmKernel, check_choice
from gpucad.errors import InputError

_FEWEST_SAMPLES = 20


@dataclass(frozen=True)
class TrainingOptions:
    """The choices that training does not make for itself.

    Attributes
    ----------
    sensitivity
        The share of malignant cases that the threshold should catch. None weighs a missed
        malignant case and a false alarm by the rarity of their classes.
    samples, search_samples
        The most samples that the final SVM, and each SVM of the search, is fitted on.
    features
        Which of the recipe's features may be used. None means all.
    covariates
        The manifest's columns that the SVM takes too.
    select
        Whether the search may use fewer features than those.
    hold_out
        A column that names each case's hospital. Every fold is then one of them, so that each
        choice is judged at a hospital that it was not fitted on.
    """

    kernel: SvmKernel = "rbf"
    sensitivity: float | None = None
    seed: int = 0
    samples: int = 6000
    search_samples: int = 1000
    features: tuple[str, ...] | None = None
    covariates: tuple[str, ...] = ()
    select: bool = True
    hold_out: str | None = None

    def __post_init__(self) -> None:
        check_choice("kernel", self.kernel, SvmKernel)
        if self.sensitivity is not None and not 0 < self.sensitivity <= 1:
            raise InputError(
                f"sensitivity must be above 0 and at most 1, such as 0.95, not {self.sensitivity}"
            )
        check_seed(self.seed)
        if min(self.samples, self.search_samples) < _FEWEST_SAMPLES:
            raise InputError(f"a budget of samples must be at least {_FEWEST_SAMPLES}")


def check_seed(seed: int) -> None:
    """Refuse a seed that NumPy would."""
    if seed < 0:
        raise InputError(f"the seed must not be negative, but it is {seed}")


DEFAULT_OPTIONS = TrainingOptions()
