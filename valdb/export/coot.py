"""Generate a Coot script that lists the findings as buttons that centre the view."""

import json
from collections import Counter
from typing import Any

import numpy as np

from valdb.export.finding_text import format_finding_text
from valdb.formats.messages import format_list
from valdb.report.finding_atoms import AtomLocator, FindingSite, list_finding_sites
from valdb.report.finding_groups import EquivalentFindings, FindingGroup
from valdb.report.model import Report
from valdb.report.summary import format_summary
from valdb.report.table_formats import escape_control_characters
from valdb.structure.arrays import IntArray
from valdb.structure.structure import Structure

# Coot shows these values as red, orange and green.
_BADNESS_BY_SEVERITY = {"error": 1.0, "warning": 0.65, "note": 0.3}

# The script runs in Python 2, for Coot 0.9, and in Python 3, for Coot 1.
_SCRIPT_TEMPLATE = """\
# valdb's findings, worst first. In Coot, open the model, then this with Calculate > Run Script.


def show_valdb_findings(text):
    import json
    import os
    import sys
    import tempfile
    from xml.sax.saxutils import escape

    findings = json.loads(text)
    title, places = findings["title"], findings["places"]
    coot = sys.modules.get("coot")

    def build_item(place, spec_padding):
        # Coot 1 reads a label as markup, and sorts the list by position-type.
        item = {"label": escape(place["label"]), "badness": place["badness"]}
        if place["residue"]:
            item["position-type"] = "by-residue-spec"
            item["residue-spec"] = place["residue"] + spec_padding
        else:
            item["position-type"] = "by-coordinates"
            item["position"] = place["xyz"]
        return item

    def build_button(place):
        return [place["label"], lambda widget: coot.set_rotation_centre(*place["xyz"])]

    targets = [[place["label"]] + place["xyz"] for place in places]
    if hasattr(coot, "read_interesting_places_json_file"):
        # 1.1.14 and 1.1.15 read "items", whose specs have an atom name and an alternate location.
        # Later versions read "sections".
        document = {
            "title": title,
            "items": [build_item(place, ["", ""]) for place in places],
            "sections": [{"items": [build_item(place, []) for place in places]}],
        }
        descriptor, path = tempfile.mkstemp(".json")
        try:
            with os.fdopen(descriptor, "w") as file:
                json.dump(document, file)
            coot.read_interesting_places_json_file(path)
        finally:
            os.remove(path)
    elif "interesting_things_gui" in globals():  # 0.9
        interesting_things_gui(title, targets)
    else:  # 1.0 to 1.1.13
        import coot_gui

        try:
            coot_gui.interesting_things_gui(title, targets)
        except AttributeError:  # it calls GTK 3 methods, which builds with GTK 4 lack
            buttons = [build_button(place) for place in places]
            coot_gui.dialog_box_of_buttons(title, [600, 400], buttons, "Close")


show_valdb_findings(r'''{"title": %s, "places": [
%s
]}''')
"""


def format_coot_script(report: Report, structure: Structure) -> str:
    """Return a Coot script with one button per finding group of `report`."""
    title = escape_control_characters(f"{report.entry}: {format_summary(report)}")
    locator = AtomLocator(structure)
    # Coot's residue spec has no name, so it cannot select one of two residues that share a number.
    spec_counts = Counter(residue_id[:3] for residue_id in locator.residue_ids)
    buttons = (
        _to_embedded_json(_build_button(group, locator, spec_counts)) for group in report.places
    )
    return _SCRIPT_TEMPLATE % (_to_embedded_json(title), ",\n".join(buttons))


def _build_button(
    group: FindingGroup, locator: AtomLocator, spec_counts: Counter[tuple[str, int, str]]
) -> dict[str, Any]:
    """Return the button for `group`, centred on the atom or middle residue of its worst finding.

    A finding on the whole model is at the first residue, and a difference peak at its location.
    """
    worst = group.worst
    atoms: IntArray
    if worst.is_whole_model:
        atoms = np.flatnonzero(locator.model.residue_index == 0)
    elif worst.first is not None and worst.last is not None and worst.first != worst.last:
        atoms = locator.select_conformer(FindingSite((worst.first + worst.last) // 2, None, None))
    else:
        atoms = locator.select_named_atoms(list_finding_sites(worst)[0])
    spec = locator.residue_ids[locator.model.residue_index[atoms[0]]][:3]
    center = locator.model.xyz[atoms].astype(float).mean(axis=0)
    lines = (_format_button_line(group.label, subgroup) for subgroup in group.faults)
    return {
        "label": "\n".join(map(escape_control_characters, lines)),
        "residue": spec if spec_counts[spec] == 1 and not worst.location else None,
        "xyz": np.round(worst.location or center, 2).tolist(),
        "badness": _BADNESS_BY_SEVERITY[group.severity],
    }


def _format_button_line(label: str, copies: EquivalentFindings) -> str:
    location = f"{format_list(list(dict.fromkeys(copies.chains)))} {label}".strip()
    return f"{copies.worst.severity}: {location}, {format_finding_text(copies.worst)}"


def _to_embedded_json(value: Any) -> str:
    """Return `value` as ASCII JSON without apostrophes, safe inside the script's string literal."""
    return json.dumps(value).replace("'", r"\u0027")
