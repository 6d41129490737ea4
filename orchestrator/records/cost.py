"""What a final trial's model costs, beyond its time."""

from pydantic import BaseModel


class Cost(BaseModel):
    """Each figure is None where it was not measured for this method."""

    trainable_parameters: int | None = None
