"""What `train` notes beside a model, so that `predict` reads new data in the same way."""

from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, ValidationError

from lmvcat.atomic import replacing
from lmvcat.data.reading import Feature
from lmvcat.errors import InputError

FILE_NAME = "columns.json"


class TrainingData(BaseModel):
    features: dict[str, list[Feature]] = {}
    """Each view's columns, if it was read from a table that names them."""
    zero_rows: Literal["data", "missing"] | None = None

    def save(self, model: Path) -> None:
        if model.is_dir():
            with replacing(model / FILE_NAME) as draft:
                draft.write_text(self.model_dump_json(exclude_none=True), encoding="utf-8")

    @classmethod
    def load(cls, model: Path) -> Self:
        """A model that a study or Python code saved has no such note."""
        path = model / FILE_NAME
        try:
            return cls.model_validate_json(path.read_bytes()) if path.exists() else cls()
        except (OSError, ValidationError):
            raise InputError(f"{path} is damaged. Copy or train the model again.") from None
