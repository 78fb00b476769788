"""Storage of the QMEANBrane models that entries are scored with.

`entries.forced_model` and queued jobs identify a model by its key: the label of a shipped model,
which is stable across releases, or the name of a custom model, whose parameters are stored.
"""

from psycopg import sql

from valdb.errors import ValdbError
from valdb.postgres.queries import AnyConnection, execute_statement, fetch_value
from valdb.qmeanbrane.parameters import (
    BUILTIN_MODELS,
    DEFAULT_MODEL,
    QualityModel,
    load_model,
    parse_parameters,
)

_INSERT_MODEL = """
    INSERT INTO qmeanbrane_models (name, content) VALUES (:name, :content) ON CONFLICT DO NOTHING
"""
_HAS_MODEL = "SELECT EXISTS (SELECT FROM qmeanbrane_models WHERE name = :name)"
_SELECT_CONTENT = "SELECT content FROM qmeanbrane_models WHERE name = :name"

_model_cache: dict[str, QualityModel] = {}  # by name, which ends in the digest of the parameters


class ModelUnavailableError(ValdbError):
    """The archive has no parameters for a custom model that this release can use."""


def _build_unavailable_error(key: str, cause: str) -> ModelUnavailableError:
    return ModelUnavailableError(
        f"the parameters of QMEANBrane model {key} {cause}. "
        "Give --model a parameter file, or default."
    )


def store_qmeanbrane_model(connection: AnyConnection, model: QualityModel) -> str:
    """Store the parameters of `model` unless valdb ships them, and return its key."""
    if model.label in BUILTIN_MODELS:
        return model.label
    execute_statement(connection, _INSERT_MODEL, {"name": model.name, "content": model.content})
    return model.name


def fetch_qmeanbrane_model(connection: AnyConnection, key: str | None) -> QualityModel:
    """Return the model with `key`, or the default for None. May raise `ModelUnavailableError`."""
    if key is None or key in BUILTIN_MODELS:
        return load_model(key)
    if not fetch_value(connection, _HAS_MODEL, {"name": key}):
        raise _build_unavailable_error(key, "are not in the archive")
    if key not in _model_cache:
        content = fetch_value(connection, _SELECT_CONTENT, {"name": key}, binary=True)
        try:
            parse_parameters(content)
        except ValdbError:
            raise _build_unavailable_error(key, "are for another version of the method") from None
        _model_cache[key] = QualityModel(key, content)
    return _model_cache[key]


def to_forced_model(key: str | None) -> str | None:
    """Return the value of `entries.forced_model` for `key`: None for the default model."""
    return None if key == DEFAULT_MODEL else key


def build_model_name_expression() -> str:
    """Return an SQL expression on `entries`: the name that an entry's up-to-date scores carry."""
    key = f"coalesce(entries.forced_model, {sql.quote(DEFAULT_MODEL)})"
    cases = " ".join(
        f"WHEN {sql.quote(label)} THEN {sql.quote(load_model(label).name)}"
        for label in BUILTIN_MODELS
    )
    return f"CASE {key} {cases} ELSE {key} END"
