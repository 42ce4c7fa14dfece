"""kernelgate.yml as a JSON Schema, from which editors complete keys."""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import CoreSchema, core_schema

from kernelgate.config.schema import Document


class _Generator(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: object) -> bool:
        return False

    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchemaValue:
        """A section with no required key may be left empty, as in `gfx1201:`."""
        made = super().model_schema(schema)
        return made if "required" in made else made | {"type": ["object", "null"]}

    def generate(self, schema: CoreSchema, mode: Any = "validation") -> JsonSchemaValue:
        return {"$schema": self.schema_dialect, **super().generate(schema, mode), "title": "kernelgate.yml"}


def json_schema() -> JsonSchemaValue:
    return Document.model_json_schema(schema_generator=_Generator)
