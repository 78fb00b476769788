"""The OpenAPI document, with column descriptions from the comments of the database views."""

from collections.abc import Collection
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.openapi.utils import get_openapi
from sqlalchemy import Connection, text

from valdb.postgres.connection import load_query
from valdb.web.entry_search import SEARCH_RESULT_COLUMNS
from valdb.web.parameters import ReadOnlyConnection
from valdb.web.responses import build_json_response

router = APIRouter(include_in_schema=False)

JsonSchema = dict[str, Any]

_SELECT_VIEW_COMMENT = text("SELECT obj_description(CAST(:view AS regclass), 'pg_class')")
# Keys are values of pg_type.typcategory.
_JSON_TYPE_BY_CATEGORY = {"N": "number", "B": "boolean", "A": "array"}
_ERROR_RESPONSE = {
    "description": "What is wrong, in one line that names the parameter or the entry.",
    "content": {
        "application/json": {
            "schema": {"type": "object", "properties": {"detail": {"type": "string"}}}
        }
    },
}


@router.get("/openapi.json")
def get_openapi_document(request: Request, connection: ReadOnlyConnection) -> Response:
    """Return the OpenAPI document of the JSON API."""
    app = request.app
    document = get_openapi(title=app.title, version=app.version, routes=app.routes)
    document.pop("components", None)  # FastAPI's error schema, which valdb replaces
    for path in document["paths"].values():
        operation = path["get"]
        success = operation["responses"]["200"]
        operation["responses"] = {"200": success, "4XX": _ERROR_RESPONSE, "503": _ERROR_RESPONSE}
        if any(parameter["name"] == "format" for parameter in operation["parameters"]):
            success["content"]["text/csv"] = {"schema": {"type": "string"}}
        if view := operation.get("x-view"):
            operation.setdefault(
                "description", connection.scalar(_SELECT_VIEW_COMMENT, {"view": view})
            )
            schema = (
                _build_page_schema(connection, view)
                if operation.get("x-paged")
                else _build_rows_schema(connection, view)
            )
            success["content"]["application/json"] = {"schema": schema}
    return build_json_response(document)


def _build_rows_schema(
    connection: Connection, view: str, included_columns: Collection[str] | None = None
) -> JsonSchema:
    """Return the schema of an array of rows of `view`, with `included_columns` or all columns."""
    properties = {
        name: {
            "type": [_JSON_TYPE_BY_CATEGORY.get(category, "string"), "null"],
            "description": comment or "",
        }
        for name, category, comment in connection.execute(
            load_query("view_columns"), {"view": view}
        )
        if included_columns is None or name in included_columns
    }
    return {"type": "array", "items": {"type": "object", "properties": properties}}


def _build_page_schema(connection: Connection, view: str) -> JsonSchema:
    """Return the schema of one page of search results from `view`."""
    counts = {name: {"type": "integer"} for name in ("page", "per_page", "total")}
    return {
        "type": "object",
        "properties": counts
        | {"entries": _build_rows_schema(connection, view, SEARCH_RESULT_COLUMNS)},
    }
