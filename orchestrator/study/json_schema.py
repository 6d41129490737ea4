"""The study file's JSON Schema, for editors. `make schema` writes it to docs/."""

import json
from typing import Any

from lmvcat.methods.registry import find_method
from orchestrator.study.schema import StudyFile


def study_schema() -> dict[str, Any]:
    schema = StudyFile.model_json_schema()
    # Editors can complete `params` as long as the method is the default one.
    default = StudyFile.model_fields["method"].default
    schema["if"] = {"properties": {"method": {"const": default}}}
    params = find_method(default).Params.model_json_schema()
    schema["$defs"] |= params.pop("$defs", {})
    schema["then"] = {"properties": {"params": params}}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}


if __name__ == "__main__":
    print(json.dumps(study_schema(), indent=1))
