"""What a user may choose about an adaptation."""

from typing import Annotated

from msgspec import Meta

from tetrasim.settings.tables import Settings


class Plan(Settings, frozen=True, kw_only=True):
    """What is None is chosen to suit the model and the corpus."""

    transcripts: bool | None = None  # by default, if the corpus has them
    steps: Annotated[int, Meta(ge=1, le=10_000_000)] = 800
    batch: Annotated[int, Meta(ge=1, le=1024)] = 1  # windows in a step
    learning_rate: Annotated[float, Meta(gt=0, le=0.1)] | None = None
    window: Annotated[int, Meta(ge=2, le=30)] | None = None  # seconds
