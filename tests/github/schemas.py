"""Replies in the shapes of GitHub's published description of its API."""

import datetime
import typing

from githubkit_schemas.v2026_03_10 import models

_PLAIN = {int: 1, str: "x", bool: False, datetime.datetime: "2026-01-01T00:00:00Z"}


def shaped(name, /, **fields):
    """`fields`, and a filler for each further one that the schema requires. A field that it lacks is an error."""
    return _filled(getattr(models, name), fields)


def check(name, document):
    getattr(models, name).model_validate(document)


def _filled(model, given):
    known = {field.alias or name: field for name, field in model.model_fields.items()}
    assert given.keys() <= known.keys(), f"{model.__name__} has no {given.keys() - known.keys()}"
    lacking = [name for name, field in known.items() if field.is_required() and name not in given]
    document = {name: _filler(known[name].annotation) for name in lacking} | given
    model.model_validate(document)
    return document


def _filler(kind):
    if type(None) in typing.get_args(kind):
        return None
    if typing.get_origin(kind) is list:
        return []
    if typing.get_origin(kind) is typing.Literal:
        return typing.get_args(kind)[0]
    return _PLAIN[kind] if kind in _PLAIN else _filled(kind, {})
