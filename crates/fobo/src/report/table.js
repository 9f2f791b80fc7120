// Sorts the table of trials: numbers first, then text, and empty cells last either way.
function sortTable(heading, direction) {
  for (const other of heading.parentNode.cells) other.ariaSort = null;
  heading.ariaSort = direction;
  const sign = direction === "ascending" ? 1 : -1;
  const body = heading.closest("table").tBodies[0];
  const rows = Array.from(body.rows, (row) => {
    const cell = row.cells[heading.cellIndex];
    const text = cell.title || cell.textContent;
    const kind = text === "" ? 2 : Number.isNaN(+text) ? 1 : 0;
    return { row, kind, key: kind ? text : +text };
  });
  rows.sort((a, b) => a.kind - b.kind || sign * ((a.key > b.key) - (a.key < b.key)));
  body.replaceChildren();
  for (const { row } of rows) body.append(row);
}

const headings = Array.from(document.querySelectorAll(".sortable th"));
for (const heading of headings) {
  heading.addEventListener("click", () =>
    sortTable(heading, heading.ariaSort === "ascending" ? "descending" : "ascending"),
  );
}
