// The list of findings: filtering, sorting, pages and keyboard navigation.
"use strict";

const ROWS_PER_PAGE = 100;
const MAX_PRINTED_MINOR_ROWS = 50; // after the errors, unless one kind is chosen
const MAX_LISTED_CHAINS = 3;
const SEVERITY_HEADINGS = {
  error: "Errors: almost certainly wrong",
  warning: "Warnings: need inspection",
  note: "Notes: minor",
};
const SEVERITY_FILTERS = {
  serious: ({ severity }) => severity !== "note",
  error: ({ severity }) => severity === "error",
  all: () => true,
};
const DEFAULT_LIST_STATE = { show: "serious", sort: "worst", page: "1" };

/** Return the nodes that state `finding`. `remarks` follow its message, in parentheses. */
function formatFinding({ kind, message, suggestion }, remarks) {
  const text = message.startsWith(kind) ? message.slice(kind.length) : ` ${message}`;
  const remarkText = remarks.filter(Boolean).join(", ");
  return [
    createElement("i", {}, kind),
    text.replaceAll(" Å", "\u00a0Å") + (remarkText && ` (${remarkText})`),
    suggestion ? createElement("span", { className: "suggestion" }, `Fix: ${suggestion}`) : "",
  ];
}

class FindingList {
  /**
   * `groups` are the locations, worst first. Each has rows, and a row has one finding per chain
   * copy. `getEnds` returns a finding's first and last residue, which are undefined for the whole
   * model. `onSelect` receives a finding; `onChange` is called when `state` changes.
   */
  constructor(groups, { getEnds, definitions, onSelect, onChange }) {
    Object.assign(this, { getEnds, definitions, onSelect, onChange });
    this.worstFirstRows = groups.flatMap((rows, group) => rows.map((copies) => ({ copies, group })));
    this.findings = this.worstFirstRows.flatMap((row) => row.copies);
    this.visibleRows = [];
    this.container = document.getElementById("finding-list");
    for (const [id, key, offset] of [
      ["previous", "p", -1],
      ["next", "n", 1],
    ]) {
      document.getElementById(id).addEventListener("click", () => this.#selectAdjacentRow(offset));
      document.getElementById(`${id}-page`)?.addEventListener("click", () => {
        this.#showPage(this.pageIndex + offset);
        onChange();
      });
      addEventListener("keydown", (event) => {
        const isTyping = event.target.matches("input:not([type=radio]), select");
        const hasModifier = event.ctrlKey || event.metaKey || event.altKey;
        if (event.key === key && !isTyping && !hasModifier) this.#selectAdjacentRow(offset);
      });
    }
    if (!this.container) return;
    this.selects = {
      show: document.getElementById("shown-findings"),
      sort: document.getElementById("finding-order"),
    };
    for (const select of Object.values(this.selects)) {
      select.addEventListener("change", () => {
        this.state = { ...this.state, page: "1" };
        onChange();
      });
    }
    this.container.addEventListener("keydown", (event) => {
      const offset = { ArrowUp: -1, ArrowDown: 1 }[event.key];
      if (!offset) return;
      event.preventDefault();
      this.#selectAdjacentRow(offset);
    });
    addEventListener("beforeprint", () => this.#renderForPrint());
    addEventListener("afterprint", () => this.#showPage(this.pageIndex));
  }

  /** The filter, order and page, with the keys of `DEFAULT_LIST_STATE`. */
  get state() {
    if (!this.container) return DEFAULT_LIST_STATE;
    const { show, sort } = this.selects;
    return { show: show.value, sort: sort.value, page: `${this.pageIndex + 1}` };
  }

  set state(state) {
    if (this.container) {
      for (const [name, select] of Object.entries(this.selects)) {
        select.value = state[name];
        select.value ||= DEFAULT_LIST_STATE[name];
      }
      const { show, sort } = this.state;
      const isShown = SEVERITY_FILTERS[show] ?? (({ kinds }) => kinds.includes(show));
      const rows = this.worstFirstRows.filter(({ copies }) => isShown(copies[0]));
      this.visibleRows = sort === "residue" ? this.#sortByResidue(rows) : this.#sortBySeverity(rows);
      document.getElementById("kind-definition").textContent = this.definitions[show] ?? "";
      this.#showPage((parseInt(state.page) || 1) - 1);
    }
    for (const id of ["previous", "next"])
      document.getElementById(id).disabled = !this.visibleRows.length;
  }

  getCopies(finding) {
    return this.worstFirstRows.find((row) => row.copies.includes(finding))?.copies ?? [];
  }

  /** Highlight the row of `finding`, if it is listed. Previous and Next continue from that row. */
  highlight(finding) {
    const index = this.visibleRows.findIndex((row) => row.copies.includes(finding));
    this.highlightedFinding = finding;
    if (index < 0) return;
    this.currentFinding = finding;
    const hasFocus = this.container.contains(document.activeElement);
    const pageIndex = Math.floor(index / ROWS_PER_PAGE);
    if (pageIndex !== this.pageIndex) this.#showPage(pageIndex);
    const button = this.buttons[index % ROWS_PER_PAGE];
    button.ariaCurrent = "true";
    for (const other of this.buttons) other.tabIndex = other === button ? 0 : -1;
    if (hasFocus) button.focus({ preventScroll: true });
    scrollWithin(this.container, button);
  }

  /** Return `rows`, each in the section of the worst severity that is shown at its location. */
  #sortBySeverity(rows) {
    const sectionByGroup = d3.rollup(rows, ([worst]) => worst.copies[0].severity, (row) => row.group);
    return d3.sort(
      rows.map((row) => ({ ...row, section: sectionByGroup.get(row.group) })),
      (row) => Object.keys(SEVERITY_HEADINGS).indexOf(row.section),
    );
  }

  /** Return one row per finding of `rows`, by chain and then by residue number. */
  #sortByResidue(rows) {
    const residueRows = rows.flatMap(({ copies }) =>
      copies.map((finding) => {
        const [first, last] = this.getEnds(finding);
        const section = first ? `Chain ${first.chain}` : "Whole model";
        return { copies: [finding], first, section, group: first && formatRange(first, last) };
      }),
    );
    return d3.sort(
      residueRows,
      ({ first }) => first?.chain ?? "",
      ({ first }) => first?.number ?? 0,
      ({ first }) => first?.insertion ?? "",
    );
  }

  #showPage(index) {
    const lastIndex = Math.max(0, Math.ceil(this.visibleRows.length / ROWS_PER_PAGE) - 1);
    this.pageIndex = Math.max(0, Math.min(lastIndex, index));
    const start = this.pageIndex * ROWS_PER_PAGE;
    const rows = this.visibleRows.slice(start, start + ROWS_PER_PAGE);
    this.#render(rows, lastIndex ? `Page ${this.pageIndex + 1} of ${lastIndex + 1}.` : "");
    for (const [id, limit] of Object.entries({ "previous-page": 0, "next-page": lastIndex })) {
      const state = { disabled: this.pageIndex === limit, hidden: !lastIndex };
      Object.assign(document.getElementById(id), state);
    }
  }

  /** List every error, and every finding of a chosen kind. */
  #renderForPrint() {
    let minorRowCount = 0;
    const rows = this.visibleRows.filter(
      ({ copies }) =>
        !(this.state.show in SEVERITY_FILTERS) ||
        copies[0].severity === "error" ||
        ++minorRowCount <= MAX_PRINTED_MINOR_ROWS,
    );
    const isComplete = rows.length === this.visibleRows.length;
    this.#render(rows, isComplete ? "" : "Every error is printed; the CSV file has all findings.");
  }

  /** Replace the list with `rows`, and state their count followed by `remark`. */
  #render(rows, remark) {
    this.buttons = [];
    const sections = d3.groups(rows, (row) => row.section, (row) => row.group);
    this.container.replaceChildren(
      ...sections.map(([section, groups]) =>
        createElement(
          "section",
          { className: section in SEVERITY_HEADINGS ? `${section}s` : "" },
          createElement("h3", {}, SEVERITY_HEADINGS[section] ?? section),
          createElement("ol", {}, ...groups.map(([, groupRows]) => this.#createItem(groupRows))),
        ),
      ),
    );
    this.container.scrollTop = 0;
    const [count, total] = [rows, this.visibleRows].map((list) =>
      d3.sum(list, (row) => row.copies.length).toLocaleString("en"),
    );
    document.getElementById("finding-count").textContent =
      `${count === total ? "" : `${count} of `}${total} finding${total === "1" ? "" : "s"}. ${remark}`;
  }

  /** Return the list item of the `rows` at one location. */
  #createItem(rows) {
    const [first, last] = this.getEnds(rows[0].copies[0]);
    const buttons = rows.map((row, index) => this.#createButton(row, rows[index - 1]));
    const label = first ? formatRange(first, last) : "whole model";
    return createElement("li", {}, createElement("b", {}, label), ...buttons);
  }

  #createButton({ copies, section }, previousRow) {
    const [finding] = copies;
    const chains = [...new Set(copies.map((copy) => this.getEnds(copy)[0]?.chain))];
    const omittedCount = chains.length - MAX_LISTED_CHAINS;
    const chainText =
      chains.slice(0, MAX_LISTED_CHAINS).join(", ") +
      (omittedCount > 0 ? ` and ${omittedCount} more` : "");
    const isRepeatedFix = finding.suggestion === previousRow?.copies[0].suggestion;
    const nodes = formatFinding(isRepeatedFix ? { ...finding, suggestion: "" } : finding, [
      finding.severity !== section && finding.severity,
      finding.support,
    ]);
    const button = createElement(
      "button",
      {
        type: "button",
        className: `finding-row ${finding.severity}`,
        tabIndex: this.buttons.length ? -1 : 0, // one tab stop; arrow keys move between rows
        ariaCurrent: copies.includes(this.highlightedFinding) ? "true" : null,
        onclick: () => {
          this.onSelect(finding);
          showInspector();
        },
      },
      createElement("span", {}, ...nodes),
      createElement("span", { className: "chains" }, chainText && `chain ${chainText}`),
    );
    this.buttons.push(button);
    return button;
  }

  /** Select the listed row `offset` rows from the current one, wrapping around. */
  #selectAdjacentRow(offset) {
    const rows = this.visibleRows;
    const index = rows.findIndex((row) => row.copies.includes(this.currentFinding));
    const row = rows.at(index < 0 ? Math.min(0, offset) : (index + offset) % rows.length);
    if (row) this.onSelect(row.copies[0]);
  }
}
