"""How a network is trained, with Lightning or in a stack."""

from dataclasses import dataclass

ADAM_EPS = 1e-8
# The learning rate falls by this factor when more epochs than that in a row have not lowered the validation loss by
# that share.
PLATEAU_FACTOR, PLATEAU_EPOCHS, PLATEAU_SHARE = 0.5, 1, 1e-4


@dataclass(frozen=True)
class TrainingSettings:
    """How to train with AdamW.

    Attributes:
        max_epochs: The trainer's own `max_epochs`, if it is set, takes its place.
        patience: Stop after this many epochs without a better validation loss, and halve the learning rate on the
            way. None runs all the epochs under a one-cycle schedule (Smith and Topin, 2019).
    """

    learning_rate: float
    batch_size: int
    max_epochs: int
    patience: int | None
    weight_decay: float = 0.0
    validation_batch_size: int = 1024
