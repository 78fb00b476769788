"""URL parameters of the pages and the API, and the read-only connection of a request."""

from collections.abc import AsyncIterator, Iterator
from datetime import date
from typing import Annotated, Any, Literal

from fastapi import Depends, Query, Request
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator
from sqlalchemy import Connection
from starlette.convertors import PathConvertor, register_url_convertor

from valdb import hbos
from valdb.checks import declarations
from valdb.checks.registry import CHECKS
from valdb.postgres import roles
from valdb.postgres.connection import open_snapshot
from valdb.statistics.trends import DEFAULT_SPLIT_DATE, RATE_DEFINITIONS
from valdb.structure.features import DISTAL_BLOCKS

NOT_STATED = "not stated"


def _reject_nul_character(text: str) -> str:
    if "\0" in text:
        raise ValueError("must not contain a NUL character")
    return text


def _parse_date_or_year(value: str | date) -> date:
    """Parse `value` as an ISO date, or as a year, which means 1 January."""
    text = str(value)
    try:
        return date.fromisoformat(f"{text}-01-01" if len(text) == 4 else text)
    except ValueError:
        raise ValueError("expected a date, such as 2020-06-30, or a year") from None


class _EntryNameConvertor(PathConvertor):
    """Matches any characters; Starlette's `path` convertor excludes newlines."""

    regex = "(?s:.*)"


register_url_convertor("entry_name", _EntryNameConvertor())

DateParameter = Annotated[date, BeforeValidator(_parse_date_or_year)]
TextParameter = Annotated[str, Field(max_length=1000), AfterValidator(_reject_nul_character)]
LongTextParameter = Annotated[str, Field(max_length=7500), AfterValidator(_reject_nul_character)]
CutoffParameter = Annotated[
    float, Field(ge=0, le=25, description="Residues with HBOS over this count.")
]
VersionParameter = Annotated[int, Field(ge=0, le=10**4)]
ResolutionParameter = Annotated[float, Field(ge=0, le=1000)]
ResponseFormat = Literal["json", "csv"]
ResolutionBand = Literal["<1.5", "1.5-2", "2-4", "4-6", ">6"]
FEATURE_LABELS = {feature.name: feature.words for feature in hbos.FEATURES}
FEATURE_NAMES = tuple(FEATURE_LABELS)
WWPDB_FILTER_LABELS = {
    "compared": "that both evaluate",
    "both_flag": "that both flag",
    "hbos_only": "that only HBOS flags",
    "wwpdb_only": "that only wwPDB flags",
}
FeatureName = Literal[*FEATURE_NAMES]  # type: ignore[valid-type]
ResidueTypeName = Literal[*DISTAL_BLOCKS]  # type: ignore[valid-type]
FINDING_KIND_NAMES = tuple(
    dict.fromkeys(kind.name for check in CHECKS for kind in check.finding_kinds)
)
METRICS_BY_NAME = {metric.name: metric for check in CHECKS for metric in check.metrics}
_GEOMETRY_METRIC_NAMES = tuple(metric.name for metric in declarations.STEREOCHEMISTRY_METRICS)
FindingKindName = Literal[*FINDING_KIND_NAMES]  # type: ignore[valid-type]
RateName = Literal[*RATE_DEFINITIONS]  # type: ignore[valid-type]
EntryMetricName = Literal["errors", "warnings", *METRICS_BY_NAME]  # type: ignore[valid-type]
_DENSITY_METRIC_NAMES = tuple(metric.name for metric in declarations.DENSITY_METRICS)
DensityMetricName = Literal[*_DENSITY_METRIC_NAMES]  # type: ignore[valid-type]
GeometryMetricName = Literal[*_GEOMETRY_METRIC_NAMES]  # type: ignore[valid-type]
SortKey = Literal[
    "entry",
    "method",
    "resolution",
    "deposited",
    "residues",
    "over_10",
    "pct_over_10",
    "quality",
    "qmeanbrane",
    "errors",
    "warnings",
    "measure",
]


class QueryParameters(BaseModel):
    """Base of all queries. Unknown parameters are rejected: a misspelt filter gives wrong rows."""

    model_config = ConfigDict(extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _drop_empty_fields(cls, values: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in values.items() if value != ""}

    def get_non_default_values(self) -> dict[str, Any]:
        """Return the parameters whose values differ from their defaults."""
        return self.model_dump(exclude_defaults=True)


NoParameters = Annotated[QueryParameters, Query()]


class FormatQuery(QueryParameters):
    format: ResponseFormat = "json"


class EraQuery(QueryParameters):
    split: DateParameter = Field(
        DEFAULT_SPLIT_DATE, description="The first deposition date of the later era."
    )
    cutoff: CutoffParameter = hbos.ANOMALY_CUTOFF


class AdjustedEraQuery(EraQuery):
    measure: RateName = "anomalies"
    by_program: bool = Field(False, description="Compare within each refinement program.")


class GeometryQuery(EraQuery):
    measure: GeometryMetricName = "clashscore"


class DensityQuery(EraQuery):
    measure: DensityMetricName = "rscc"


class KindQuery(QueryParameters):
    kind: FindingKindName | None = Field(
        None, description="Only findings with this as their kind or in related_kinds."
    )


class ProteinQuery(KindQuery):
    page: int = Field(1, ge=1, le=10**6)
    per_page: int = Field(25, ge=1, le=200)


class EntryQuery(QueryParameters):
    version: int | None = Field(None, ge=1, le=10**9, description="By default, the current one.")
    cutoff: CutoffParameter = hbos.ANOMALY_CUTOFF


class SearchQuery(QueryParameters):
    q: LongTextParameter | None = Field(
        None, description="A PDB ID, words of a name or title, a UniProt accession or a sequence."
    )
    scope: Literal["pdb", "local", "obsolete"] | None = Field(
        None, description="pdb: the entries that the statistics count."
    )
    method: TextParameter | None = Field(None, description=f"As wwPDB names it, or '{NOT_STATED}'.")
    band: ResolutionBand | None = None
    resolution_from: ResolutionParameter | None = None
    resolution_under: ResolutionParameter | None = None
    deposited_from: DateParameter | None = None
    deposited_before: DateParameter | None = None
    dated: bool = Field(False, description="Only those with a date of deposition.")
    year: int | None = Field(None, ge=1, le=9998, description="Of deposition.")
    dataset: TextParameter | None = None
    membrane_class: Literal["helical", "barrel", "none"] | None = None
    region: Literal["core", "interface", "soluble"] | None = Field(
        None, description="With a QMEANBrane score in this region."
    )
    residue: ResidueTypeName | None = Field(None, description="With an anomaly of this type.")
    feature: FeatureName | None = Field(None, description="With an anomaly in which this is rare.")
    wwpdb: Literal["compared", "both_flag", "hbos_only", "wwpdb_only"] | None = Field(
        None, description="With a validation report, or with a residue of this kind."
    )
    fitted_anomalies: bool = Field(False, description="With an anomaly that has a fit to data.")
    cutoff: CutoffParameter | None = Field(
        None, description="Scored by HBOS; measures the rate over this."
    )
    measure: EntryMetricName | None = Field(
        None, description="With this metric; errors and warnings are per 100 checked residues."
    )
    software: TextParameter | None = Field(
        None, description=f"As in entry_summary, or '{NOT_STATED}'."
    )
    contours: TextParameter | None = None
    stereochemistry_version: VersionParameter | None = None
    reference: TextParameter | None = Field(None, description="With residues scored against this.")
    hbos_version: VersionParameter | None = None
    qmeanbrane_model: TextParameter | None = None
    qmeanbrane_version: VersionParameter | None = None
    density_data: Literal["map", "reflections"] | None = None
    density_version: VersionParameter | None = None
    sort: SortKey = Field(
        "entry", description="measure: that of residue, feature, region, wwpdb, cutoff or measure."
    )
    order: Literal["asc", "desc"] = "asc"
    page: int = Field(1, ge=1, le=10**6)
    per_page: int = Field(50, ge=1, le=1000)


class EraApiQuery(EraQuery, FormatQuery):
    pass


class AdjustedEraApiQuery(AdjustedEraQuery, FormatQuery):
    pass


class GeometryApiQuery(FormatQuery):
    measure: GeometryMetricName | None = Field(
        None, description="Omits the columns of other metrics."
    )


class EntryApiQuery(EntryQuery, FormatQuery):
    pass


class FindingApiQuery(EntryApiQuery, KindQuery):
    pass


class SearchApiQuery(SearchQuery, FormatQuery):
    pass


PARAMETER_NAMES = {
    name
    for query_class in (AdjustedEraApiQuery, EntryQuery, ProteinQuery, SearchQuery)
    for name in query_class.model_fields
}

STATEMENT_TIMEOUT_SECONDS = 30
MAX_CONCURRENT_READERS = 10  # below the sizes of the connection pool and FastAPI's thread pool


async def _acquire_reader_slot(request: Request) -> AsyncIterator[None]:
    """Wait for a reader slot without using a thread, which active readers need to finish."""
    async with request.app.state.reader_slots:
        yield


def _open_read_only_connection(
    request: Request, _: Annotated[None, Depends(_acquire_reader_slot, scope="function")]
) -> Iterator[Connection]:
    """Yield a snapshot connection with the reader role and a statement timeout."""
    with open_snapshot(request.app.state.engine) as connection:
        roles.set_local_role(connection, roles.get_reader_role_name(connection))
        connection.exec_driver_sql(f"SET LOCAL statement_timeout = '{STATEMENT_TIMEOUT_SECONDS}s'")
        yield connection


# Released before the response is sent, so that a slow client holds no connection.
ReadOnlyConnection = Annotated[Connection, Depends(_open_read_only_connection, scope="function")]
