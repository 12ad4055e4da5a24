// Shows each visible run's value at the step under the pointer. Names are set as text, never as markup.
const readout = document.getElementById("readout");

function element(tag, text) {
  return Object.assign(document.createElement(tag), { textContent: text });
}

function nearest(steps, step) {
  return steps.reduce((best, at, index) => (Math.abs(at - step) < Math.abs(steps[best] - step) ? index : best), 0);
}

for (const figure of document.querySelectorAll("figure")) {
  const { span, steps: [first, last], curves } = JSON.parse(figure.dataset.readout);
  const plot = figure.querySelector(".plot");
  plot.addEventListener("pointerleave", () => (readout.hidden = true));
  plot.addEventListener("pointermove", (event) => {
    const box = plot.getBoundingClientRect();
    const across = ((event.clientX - box.left) / box.width - span[0]) / (span[1] - span[0]);
    const pointed = first + across * (last - first);
    const shown = curves.filter(([run]) => document.getElementById(`show-${run}`).checked);
    readout.hidden = shown.length === 0;
    if (readout.hidden) return;

    const candidates = shown.map(([, steps]) => steps[nearest(steps, pointed)]);
    const step = candidates[nearest(candidates, pointed)];
    readout.replaceChildren(element("div", `step ${Math.round(step).toLocaleString("en")}`));
    for (const [run, steps, values] of shown) {
      if (step < steps[0] || step > steps.at(-1)) continue;
      const swatch = Object.assign(element("i", ""), { className: "swatch" });
      swatch.style.background = document.getElementById(`show-${run}`).style.accentColor;
      const line = readout.appendChild(element("div", ""));
      const name = document.getElementById(`name-${run}`).textContent;
      line.append(element("b", values[nearest(steps, step)] ?? "–"), swatch, name);
    }
    plot.style.setProperty("--pointer", `${100 * (span[0] + ((step - first) / (last - first)) * (span[1] - span[0]))}%`);
    const fits = event.clientX + readout.offsetWidth + 30 < innerWidth;
    readout.style.left = `${Math.max(0, fits ? event.clientX + 16 : event.clientX - readout.offsetWidth - 16)}px`;
    readout.style.top = `${Math.max(0, Math.min(event.clientY + 12, innerHeight - readout.offsetHeight - 8))}px`;
  });
}
