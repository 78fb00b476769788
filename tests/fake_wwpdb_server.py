"""A fake wwPDB server on loopback, with either directory layout and fault injection."""

import gzip
import json
import re
import threading
import time
from contextlib import suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

LYSOZYME_TEXT = (Path(__file__).parent.parent / "examples" / "1dpx.pdb").read_text()
RELEASED_INVENTORY_PATH = "holdings/released_structures_last_modified_dates.json.gz"
REMOVED_INVENTORY_PATH = "holdings/all_removed_entries.json.gz"
DATA_FILE_PATTERN = re.compile(r"(\.map|sf\.ent|-sf\.cif)\.gz$")
SLOW_BODY_DELAY_SECONDS = 0.3
EMDB_HEADER = """<emd><map><contour_list><contour><level>{level}</level></contour>
<contour><level>9</level></contour></contour_list></map></emd>"""


def build_entry_text(name, revised="24-FEB-09"):
    return LYSOZYME_TEXT.replace("1DPX", name.upper()).replace("24-FEB-09", revised)


class FakeWwpdbServer:
    """Serve `root` in the "current" or "2027" `layout`.

    Each request for a coordinate file consumes one item of `faults`: None (no fault), an HTTP
    status, "timeout", "truncated", "truncated without length" or "html". Each
    request for a map or structure factors consumes one of `data_faults` in the same way, where
    "without length" is a complete response with no Content-Length, and "slow" delays the body.
    """

    def __init__(self, root, layout):
        self.layout, self.released, self.removed = layout, {}, {}
        self.directory = root / {"current": "pub/pdb", "2027": "pub/wwpdb/pdb"}[layout]
        self.emdb_directory = root / "pub/emdb/structures"
        self.faults, self.request_times = [], []
        self.data_faults, self.data_requests = [], []
        self.server = ThreadingHTTPServer(
            ("127.0.0.1", 0), partial(_FaultInjectingHandler, self, directory=root)
        )
        self.url = f"http://127.0.0.1:{self.server.server_port}"
        threading.Thread(target=self.server.serve_forever, args=(0.01,), daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.server.shutdown()
        self.server.server_close()

    def get_entry_path(self, name, *, report=False):
        extended_id, hash_directory = f"pdb_0000{name}", name[1:3]
        if self.layout == "2027":
            file = (
                f"validation_reports/{extended_id}_validation.xml"
                if report
                else f"structures/{extended_id}.cif"
            )
            return f"data/entries/{hash_directory}/{extended_id}/{file}.gz"
        if report:
            return f"validation_reports/{hash_directory}/{name}/{name}_validation.xml.gz"
        return f"data/structures/divided/mmCIF/{hash_directory}/{name}.cif.gz"

    def write_gzipped_file(self, path, text):
        (self.directory / path).parent.mkdir(parents=True, exist_ok=True)
        (self.directory / path).write_bytes(gzip.compress(text.encode(), 1, mtime=0))
        return self.directory / path

    def release_structure_factors(self, name, text):
        path = f"data/structures/divided/structure_factors/{name[1:3]}/r{name}sf.ent.gz"
        if self.layout == "2027":
            path = self.get_entry_path(name).replace(".cif.gz", "-sf.cif.gz")
        return self.write_gzipped_file(path, text)

    def release_map(self, number, content, contour_level):
        """Write the map `content` and its header, and return the path of the map."""
        for path, file_content in (
            (f"header/emd-{number}.xml", EMDB_HEADER.format(level=contour_level).encode()),
            (f"map/emd_{number}.map.gz", gzip.compress(content, 1, mtime=0)),
        ):
            file = self.emdb_directory / f"EMD-{number}" / path
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(file_content)
        return file

    def release_entry(self, name, modified="2020-01-01", text=None, **options):
        text = text or build_entry_text(name, **options)
        self.write_gzipped_file(self.get_entry_path(name), text)
        self.released[self._get_inventory_key(name)] = f"{modified}T00:00:00+0000"
        self.write_inventories()

    def mark_obsolete(self, name, **record):
        (self.directory / self.get_entry_path(name)).unlink()
        del self.released[self._get_inventory_key(name)]
        self.removed[self._get_inventory_key(name)] = {"status_code": "OBS", **record}
        self.write_inventories()

    def write_inventories(self):
        self.write_gzipped_file(RELEASED_INVENTORY_PATH, json.dumps(self.released))
        self.write_gzipped_file(REMOVED_INVENTORY_PATH, json.dumps(self.removed))

    def _get_inventory_key(self, name):
        return f"pdb_0000{name}" if self.layout == "2027" else name.upper()


class _FaultInjectingHandler(SimpleHTTPRequestHandler):
    body_delay_seconds = 0

    def __init__(self, fake_server, *arguments, **options):
        self.fake_server = fake_server
        super().__init__(*arguments, **options)

    def log_message(self, *arguments):
        pass

    def copyfile(self, source, output_file):
        time.sleep(self.body_delay_seconds)
        with suppress(ConnectionError):  # the client was killed
            super().copyfile(source, output_file)

    def do_GET(self):
        file, faults = Path(self.translate_path(self.path)), self.fake_server.faults
        if DATA_FILE_PATTERN.search(self.path):
            self.fake_server.data_requests.append(file.name)
            faults = self.fake_server.data_faults
        elif file.is_file() and self.path.endswith(".cif.gz"):
            self.fake_server.request_times.append(time.monotonic())
        else:
            return super().do_GET()
        fault = faults.pop(0) if faults and file.is_file() else None
        if fault in (None, "slow"):
            self.body_delay_seconds = SLOW_BODY_DELAY_SECONDS if fault else 0
            return super().do_GET()
        if fault == "timeout":
            return time.sleep(1.5)
        self.send_response(fault if isinstance(fault, int) else 200)
        if fault == 429:
            self.send_header("Retry-After", "1")
        if fault == "truncated":
            self.send_header("Content-Length", str(file.stat().st_size))
        self.end_headers()
        if fault == "without length":
            return self.wfile.write(file.read_bytes())
        is_truncated = fault in ("truncated", "truncated without length")
        return self.wfile.write(file.read_bytes()[:5000] if is_truncated else b"<html>Sorry</html>")
