// Every figure was computed beforehand, so each measure has one definition: the library's.
for (const explorer of document.querySelectorAll(".explorer")) {
  const stops = JSON.parse(explorer.dataset.stops);
  const slider = explorer.querySelector("input");
  const status = explorer.querySelector("[role=status]");
  const figures = explorer.querySelectorAll("dd");
  const markers = explorer.querySelectorAll(".marker");
  const show = () => {
    const stop = stops[slider.value];
    explorer.querySelector("output").textContent = stop.rule;
    slider.setAttribute("aria-valuetext", stop.rule);
    status.textContent = stop.status;
    status.classList.toggle("broken", stop.broken);
    stop.figures.forEach((text, place) => { figures[place].textContent = text; });
    stop.markers.forEach((move, place) => markers[place].setAttribute("transform", move));
  };
  slider.addEventListener("input", show);
  explorer.querySelector("button").addEventListener("click", () => {
    slider.value = slider.defaultValue;
    show();
  });
}

const words = new Intl.Collator(undefined, { numeric: true });
const numberIn = (text) => parseFloat(text.replaceAll(",", "").replace("inf", "Infinity"));

// Numbers come before other cells whichever way the column is sorted.
function compareCells(first, second, sign) {
  const [a, b] = [first, second].map(numberIn);
  if (Number.isNaN(a) !== Number.isNaN(b)) return Number.isNaN(a) ? 1 : -1;
  return sign * (a - b || words.compare(first, second));
}

for (const button of document.querySelectorAll("th button")) {
  button.addEventListener("click", () => {
    const heading = button.parentElement;
    const body = heading.closest("table").tBodies[0];
    const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
    for (const other of heading.parentElement.cells) other.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    const textOf = (row) => row.cells[heading.cellIndex].textContent;
    body.append(...[...body.rows].sort((a, b) => compareCells(textOf(a), textOf(b), sign)));
  });
}
