// Every figure was computed beforehand, so each measure has one definition: the library's.
for (const explorer of document.querySelectorAll(".explorer")) {
  const stops = JSON.parse(explorer.dataset.stops);
  const slider = explorer.querySelector("input");
  const fields = explorer.querySelectorAll("output, dd");
  const show = () => {
    stops[slider.value].forEach((text, position) => { fields[position].textContent = text; });
    slider.setAttribute("aria-valuetext", stops[slider.value][0]);
  };
  slider.addEventListener("input", show);
  explorer.querySelector("button").addEventListener("click", () => {
    slider.value = slider.defaultValue;
    show();
  });
}
