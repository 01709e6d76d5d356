"use strict";
const body = document.querySelector("tbody");
const rows = [...body.rows];
const headings = [...document.querySelectorAll("th")];
const [filter, refused, shown] = ["filter", "refused", "shown"].map((id) => document.getElementById(id));
const texts = new Map(rows.map((row) => [row, [...row.cells].map((cell) => cell.textContent).join(" ").toLowerCase()]));

function applyFilter() {
  const words = filter.value.toLowerCase().split(/\s+/);
  for (const row of rows) {
    const isWanted = !refused.checked || row.dataset.result !== "allowed";
    row.hidden = !(isWanted && words.every((word) => texts.get(row).includes(word)));
  }
  shown.value = `${rows.filter((row) => !row.hidden).length} of ${rows.length}`;
}

function sortBy(heading) {
  const column = heading.cellIndex;
  const isNumber = heading.classList.contains("number");
  const before = heading.getAttribute("aria-sort");
  const descends = before ? before === "ascending" : isNumber;
  const collator = new Intl.Collator("en", { numeric: true });
  const compare = isNumber
    ? (a, b) => a.dataset.number - b.dataset.number
    : (a, b) => collator.compare(a.textContent, b.textContent);
  rows.sort((a, b) => (descends ? -1 : 1) * compare(a.cells[column], b.cells[column]));
  for (const other of headings) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", descends ? "descending" : "ascending");
  body.replaceChildren(...rows);
}

for (const heading of headings) heading.addEventListener("click", () => sortBy(heading));
for (const control of [filter, refused]) control.addEventListener("input", applyFilter);
applyFilter();
