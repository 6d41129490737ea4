"""What a final trial's model costs, beyond its time."""

from pydantic import BaseModel


class Cost(BaseModel):
    """Each figure is None where it was not measured for this method."""

    is_network: bool = False
    trainable_parameters: int | None = None  # of a network
    flops_per_row: float | None = None  # of its forward pass
    peak_memory_mb: float | None = None  # of a process that had run no other trial
