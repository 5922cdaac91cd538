// Every figure was computed beforehand, so each measure has one definition: the library's.
const numberIn = (text) => parseFloat(text.replaceAll(",", "").replace(/^(-?)inf$/, "$1Infinity"));

// A stop holds only what its file has that the page's own rule has not.
function edited(file, edits) {
  const content = JSON.parse(file);
  for (const [path, value, start, removed] of edits) {
    const parent = path.slice(0, -1).reduce((inner, key) => inner[key], content);
    if (start === undefined) parent[path.at(-1)] = value;
    else parent[path.at(-1)].splice(start, removed, ...value);
  }
  return JSON.stringify(content, null, 2) + "\n";
}

document.querySelectorAll(".explorer").forEach((explorer, number) => {
  const stops = JSON.parse(explorer.dataset.stops);
  const [slider, box] = explorer.querySelectorAll("input");
  const status = explorer.querySelector("[role=status]");
  const figures = explorer.querySelectorAll("dd");
  const markers = explorer.querySelectorAll(".marker");
  const key = `threshold${number ? number + 1 : ""}`;
  const settings = () => new URLSearchParams(location.hash.slice(1));
  const show = () => {
    const stop = stops[slider.value];
    explorer.querySelector("output").textContent = stop.rule;
    slider.setAttribute("aria-valuetext", stop.rule);
    box.value = stop.threshold;
    status.textContent = stop.status;
    status.classList.toggle("broken", stop.broken);
    stop.figures.forEach((text, place) => { figures[place].textContent = text; });
    stop.markers.forEach((move, place) => markers[place].setAttribute("transform", move));
    const file = encodeURIComponent(edited(explorer.dataset.file, stop.edits));
    explorer.querySelector("a").href = `data:application/json,${file}`;
  };
  const remember = () => {
    const all = settings();
    all.set(key, box.value);
    if (slider.value === slider.defaultValue) all.delete(key);
    history.replaceState(null, "", `#${all}`);
  };
  const goTo = (text) => {
    const wanted = Number(text.replace(",", ".").replace("inf", "Infinity") || NaN);
    const gaps = stops.map((stop) => Math.abs(numberIn(stop.threshold) - wanted) || 0);
    const least = Math.min(...gaps);
    if (!Number.isNaN(wanted)) slider.value = gaps.indexOf(least);
    show();
    if (Number.isNaN(wanted)) status.prepend("Type a number, such as 0.5. ");
    else if (least) status.prepend(`This is the nearest to ${wanted} that has figures here. `);
  };
  const restore = () => {
    if (!settings().has(key)) return show();
    explorer.open = true;
    goTo(settings().get(key));
  };
  slider.addEventListener("input", show);
  slider.addEventListener("change", remember);
  box.addEventListener("change", () => { goTo(box.value.trim()); remember(); });
  explorer.querySelector(".back").addEventListener("click", () => {
    slider.value = slider.defaultValue;
    show();
    remember();
  });
  addEventListener("hashchange", restore);
  restore();
});

const words = new Intl.Collator(undefined, { numeric: true });

// Numbers come before other cells whichever way the column is sorted.
function compareCells(first, second, sign) {
  const [a, b] = [first, second].map(numberIn);
  if (Number.isNaN(a) !== Number.isNaN(b)) return Number.isNaN(a) ? 1 : -1;
  return sign * (a - b || words.compare(first, second));
}

for (const button of document.querySelectorAll("th button")) {
  const heading = button.parentElement;
  heading.addEventListener("click", () => {
    const body = heading.closest("table").tBodies[0];
    const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
    for (const other of heading.parentElement.cells) other.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    const textOf = (row) => row.cells[heading.cellIndex].textContent;
    body.append(...[...body.rows].sort((a, b) => compareCells(textOf(a), textOf(b), sign)));
  });
}
