"""The checks and parameter sets to score with, and the SQL conditions for stale entries."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

from psycopg.sql import quote

from valdb.archive import references
from valdb.archive.entry_rows import EntryRow
from valdb.archive.qmeanbrane_models import (
    build_model_name_expression,
    fetch_qmeanbrane_model,
    to_forced_model,
)
from valdb.archive.restraint_dictionaries import fetch_dictionaries
from valdb.archive.stale_conditions import build_stale_condition, build_stale_fit_condition
from valdb.checks import registry
from valdb.checks.check_input import CheckSettings
from valdb.checks.registry import CHECK_NAMES, STEREOCHEMISTRY_CHECK, Check
from valdb.errors import UsageError
from valdb.formats.restraints import (
    RestraintDictionary,
    load_restraints,
    map_component_keys,
    merge_components,
)
from valdb.postgres.queries import AnyConnection

_, QMEANBRANE_CHECK = registry.select_checks(["qmeanbrane"])


@dataclass(frozen=True)
class ScoringPlan:
    checks: tuple[Check, ...]
    settings: CheckSettings
    model_key: str | None = None
    """The key of the QMEANBrane model that was requested. With None, each entry keeps its own."""
    dictionaries: tuple[RestraintDictionary, ...] = ()
    """The source of `settings.restraints`. If empty, each entry keeps its own."""

    @classmethod
    def from_archive(
        cls,
        connection: AnyConnection,
        scores: Collection[str] = CHECK_NAMES,
        model_key: str | None = None,
        membrane_class: str | None = None,
        dictionary_keys: Sequence[str] = (),
    ) -> "ScoringPlan":
        """Return the plan for `scores`, with the archive's active reference and contours."""
        checks = registry.select_checks(scores)
        if membrane_class and "qmeanbrane" not in scores:
            raise UsageError("--membrane is for the qmeanbrane score. Add that to --scores.")
        if dictionary_keys and STEREOCHEMISTRY_CHECK not in checks:
            raise UsageError("--restraints is for the stereochemistry score. Add that to --scores.")
        if model_key and QMEANBRANE_CHECK not in checks:
            raise UsageError("--model is for the qmeanbrane score. Add that to --scores.")
        reference, parameters = (
            references.load_active_reference(connection),
            fetch_qmeanbrane_model(connection, model_key),
        )
        settings = CheckSettings(
            reference, parameters, membrane_class, references.load_active_contours(connection)
        )
        return cls(checks, settings, model_key).inherit_dictionaries(connection, dictionary_keys)

    @cached_property
    def stale_conditions(self) -> list[str]:
        """For each check, the SQL condition on `entries` that selects its stale entries."""
        return list(map(self._build_stale_condition, self.checks))

    def _build_stale_condition(self, check: Check) -> str:
        if check.needs_experimental_data:
            return build_stale_fit_condition()
        if check is QMEANBRANE_CHECK and self.model_key is None:
            parameters_sql = build_model_name_expression()
        else:
            parameters_sql = quote(check.get_parameter_set_name(self.settings))
        conditions = [build_stale_condition(check, parameters_sql)]
        if forced_class := self.settings.membrane_class:
            conditions.append(f"forced_class IS DISTINCT FROM {quote(str(forced_class))}")
        if check is STEREOCHEMISTRY_CHECK and self.dictionaries:
            conditions.append(f"restraints IS DISTINCT FROM {quote(self.dictionary_keys)}")
        return f"({' OR '.join(conditions)})"

    def apply_entry_settings(self, connection: AnyConnection, entry: EntryRow) -> "ScoringPlan":
        """Return a copy with the class, model and restraints of `entry`, where none was requested.

        Raise `ModelUnavailableError` if QMEANBrane is to be run and that model cannot be loaded.
        """
        settings = replace(
            self.settings, membrane_class=self.settings.membrane_class or entry.forced_class
        )
        model_key = self.model_key or entry.forced_model
        if QMEANBRANE_CHECK in self.checks:
            settings = replace(settings, model=fetch_qmeanbrane_model(connection, model_key))
        plan = replace(self, settings=settings, model_key=model_key)
        return plan.inherit_dictionaries(connection, entry.restraints)

    def inherit_dictionaries(
        self, connection: AnyConnection, keys: Sequence[str] | None
    ) -> "ScoringPlan":
        """Return a copy with the stored dictionaries `keys`, which the plan's own override."""
        if not keys:
            return self
        stored = fetch_dictionaries(connection, keys)
        dictionaries = load_restraints((*stored, *self.dictionaries))
        if map_component_keys(dictionaries) == map_component_keys(stored):
            dictionaries = stored  # in their stored order, so that the entry is not stale
        settings = replace(self.settings, restraints=merge_components(dictionaries))
        return replace(self, settings=settings, dictionaries=dictionaries)

    @property
    def dictionary_keys(self) -> list[str]:
        return [dictionary.key for dictionary in self.dictionaries]

    def list_differing_options(self, entry: EntryRow) -> list[str]:
        """Return those of --membrane and --model that were given and differ from `entry`'s."""
        differs = {
            "--membrane": self.settings.membrane_class not in (None, entry.forced_class),
            "--model": self.model_key and to_forced_model(self.model_key) != entry.forced_model,
        }
        return list(compress(differs, differs.values()))

    @property
    def entry_fields(self) -> dict[str, str | list[str] | None]:
        """The columns of `entries` that record the class, the model and the restraints."""
        return {
            "forced_class": self.settings.membrane_class,
            "forced_model": to_forced_model(self.model_key),
            "restraints": self.dictionary_keys or None,
        }
