// Sorting tables, enlarging figures, and saying what a box hides. The page reads well without it.
const LONGEST_TABLE = 45; // rows; a longer one starts folded

function button(text, onClick) {
  const element = Object.assign(document.createElement("button"), { textContent: text });
  element.addEventListener("click", onClick);
  return element;
}

// Rows are sorted under their own heading, and empty cells go last.
function sortBy(heading) {
  const table = heading.closest("table"), isAscending = heading.ariaSort !== "ascending";
  for (const other of heading.parentNode.cells) other.ariaSort = null;
  heading.ariaSort = isAscending ? "ascending" : "descending";
  const text = row => row.cells[heading.cellIndex].firstChild?.textContent ?? "";
  const number = row => parseFloat(text(row).replace("−", "-").replace(/[[<]|,(?=\d)/g, ""));
  const order = (a, b) => number(a) - number(b) || text(a).localeCompare(text(b));
  const isEmpty = row => ["", "–"].includes(text(row));
  for (const body of table.tBodies) {
    const rows = [...body.querySelectorAll("tr:not(.place)")];
    body.append(...rows.sort((a, b) => isEmpty(a) - isEmpty(b) || (isAscending ? order(a, b) : order(b, a))));
  }
}

for (const heading of document.querySelectorAll("th[scope=col]")) {
  const control = button("", () => sortBy(heading));
  control.append(...heading.childNodes);
  heading.append(control);
}

for (const box of document.querySelectorAll(".scroll")) {
  const note = Object.assign(document.createElement("p"), { className: "more" });
  const sideways = document.createElement("span"), image = box.querySelector(".figure");
  const rows = box.querySelectorAll("tbody tr:not(.place)").length;
  if (image || rows > LONGEST_TABLE) {
    const state = image ? "enlarged" : "folded";
    const [off, on] = image ? ["Enlarge", "Shrink"] : ["Fold the table", `Show all ${rows} rows`];
    const toggle = () => { control.textContent = box.classList.toggle(state) ? on : off; };
    const control = note.appendChild(button(off, toggle));
    if (image) image.addEventListener("click", toggle); else toggle();
  }
  note.append(sideways);
  box.before(note);
  const observer = new ResizeObserver(() => {
    sideways.textContent = box.scrollWidth > box.clientWidth + 1 ? " Scroll sideways for more →" : "";
  });
  [box, box.firstElementChild].forEach(element => observer.observe(element));
}
