"""Check that Mol* colours an exported model by quality, with no setting changed.

    npm pack molstar && tar xzf molstar-*.tgz
    python benchmarks/molstar_colors.py package examples/membrane_model.pdb [SCREENSHOT.png]

It needs Playwright and the system's Chromium. The browser is kept offline.
"""

import io
import shutil
import sys
from pathlib import Path

import numpy as np
from playwright.sync_api import sync_playwright

import valdb

# For each residue: the value that Mol* read, and the colour that its cartoon's theme gives.
LOAD_MODEL_SCRIPT = """async text => {
    const viewer = await molstar.Viewer.create('app', {layoutShowRemoteState: false});
    await viewer.loadStructureFromData(text, 'mmcif');
    const loaded = viewer.plugin.managers.structure.hierarchy.current.structures[0];
    const cartoon = loaded.components[0].representations[0].cell;
    const structure = loaded.components[0].cell.obj.data;
    const residues = {};
    for (const unit of structure.units) {
        const {residueAtomSegments, chainAtomSegments, ...tables} = unit.model.atomicHierarchy;
        const scores = unit.model._staticPropertyData.ma_quality_assessment.data.value.qmean;
        for (const element of Array.from(unit.elements)) {
            const residueIndex = residueAtomSegments.index[element];
            const {auth_seq_id, pdbx_PDB_ins_code} = tables.residues;
            const key = tables.chains.auth_asym_id.value(chainAtomSegments.index[element]) + ':'
                + auth_seq_id.value(residueIndex) + pdbx_PDB_ins_code.value(residueIndex);
            const location = {kind: 'element-location', structure, unit, element};
            const color = cartoon.obj.data.repr.theme.color.color(location, false);
            residues[key] = [scores.get(residueIndex), color];
        }
    }
    const {type, colorTheme} = cartoon.params.values;
    return {version: molstar.version, style: type.name, theme: colorTheme.name, residues};
}"""


def render_in_molstar(package_directory, text, screenshot_path):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--enable-unsafe-swiftshader"]
        )
        page = browser.new_page(viewport={"width": 1200, "height": 750}, offline=True)
        page.route("**", lambda route: route.abort())
        page.set_content('<div id="app"></div>')
        page.add_style_tag(path=package_directory / "build/viewer/molstar.css")
        page.add_script_tag(path=package_directory / "build/viewer/molstar.js")
        rendered = page.evaluate(LOAD_MODEL_SCRIPT, text)
        if screenshot_path:
            page.wait_for_timeout(3000)
            page.screenshot(path=screenshot_path, timeout=120_000)
        return rendered


def main(package_directory, model, screenshot_path=None):
    exported = io.BytesIO()
    valdb.export_structure(model, exported)
    rendered = render_in_molstar(
        Path(package_directory), exported.getvalue().decode(), screenshot_path
    )
    scored_residues = [
        residue for residue in valdb.assess(model).residues if residue.quality is not None
    ]
    expected = np.array([residue.quality for residue in scored_residues])
    keys = [f"{residue.chain}:{residue.number}{residue.insertion}" for residue in scored_residues]
    actual, colors = np.array([rendered["residues"][key] for key in keys], float).T
    blue = colors.astype(int) % 256  # from orange at 0.5 or less to blue at 1
    correlation = np.corrcoef(blue, expected.clip(0.5, 1))[0, 1]
    max_error = np.abs(actual - expected).max()
    print(
        f"Mol* {rendered['version']} selected a {rendered['style']} "
        f"with the theme {rendered['theme']}"
    )
    print(
        f"{len(scored_residues)} residues; maximum difference {max_error:.1e}; "
        f"colour r = {correlation:.4f}"
    )
    is_expected_style = (rendered["style"], rendered["theme"]) == ("cartoon", "qmean-score")
    return not (is_expected_style and max_error < 1e-6 and correlation > 0.99)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
