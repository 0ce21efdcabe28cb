"""The makers' own schemas. Where one is absent the stand-ins check less, except in CI, which fails."""

import json
import os
from functools import cache
from pathlib import Path

import graphql
import jsonschema_rs

from tests.trackers.linear_schema import schema_text

ROOT = Path(__file__).parents[2]
LINEAR = ROOT / ".cache/linear-sdk.d.mts"
"""The type declarations of the npm package @linear/sdk, which `.ci/run` fetches."""
ADF = ROOT / ".cache/adf-schema.json"
"""`dist/json-schema/v1/full.json` of the npm package @atlaskit/adf-schema, which `.ci/run` fetches."""
IN_CI = bool(os.environ.get("CODA_TEST_EVERYTHING"))


@cache
def linear_schema():
    if not LINEAR.exists() and not IN_CI:
        return None
    return graphql.build_schema(schema_text(LINEAR.read_text()), assume_valid=True, no_location=True)


@cache
def adf_validator():
    if not ADF.exists() and not IN_CI:
        return None
    return jsonschema_rs.Draft4Validator(json.loads(ADF.read_text()))


def adf_problems(document):
    if not isinstance(document, dict) or (document.get("type"), document.get("version")) != ("doc", 1):
        return ["not an ADF document"]
    validator = adf_validator()
    return [error.message[:300] for error in validator.iter_errors(document)] if validator else []
