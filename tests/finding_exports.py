"""Helpers for the tests of the Coot and ChimeraX exports."""

import io

import valdb

SPECIAL_CHARACTERS = "''') + 1 / 0 #\"\\ <b>&Å %s\n\tattribute: x\\"


def export_to_bytes(subject, format):
    valdb.export_structure(subject, output := io.BytesIO(), format)
    return output.getvalue()
