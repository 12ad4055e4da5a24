// Shows each visible setting's value at the step or k under the pointer. Names are set as text, never as markup.
const readout = document.getElementById("readout");

function element(tag, text) {
  return Object.assign(document.createElement(tag), { textContent: text });
}

function nearest(steps, step) {
  return steps.reduce((best, at, index) => (Math.abs(at - step) < Math.abs(steps[best] - step) ? index : best), 0);
}

for (const figure of document.querySelectorAll("figure")) {
  const { span, x, ends, percent, curves } = JSON.parse(figure.dataset.readout);
  if (x === "pass@1") continue;
  const scaled = x === "k" ? Math.log : Number;
  const [first, last] = ends.map(scaled);
  const plot = figure.querySelector(".plot");
  plot.addEventListener("pointerleave", () => (readout.hidden = true));
  plot.addEventListener("pointermove", (event) => {
    const box = plot.getBoundingClientRect();
    const across = ((event.clientX - box.left) / box.width - span[0]) / (span[1] - span[0]);
    const pointed = (x === "k" ? Math.exp : Number)(first + across * (last - first));
    const shown = curves.filter(([setting]) => document.getElementById(`show-${setting}`).checked);
    readout.hidden = shown.length === 0;
    if (readout.hidden) return;

    const candidates = shown.map(([, steps]) => steps[nearest(steps, pointed)]);
    const step = candidates[nearest(candidates, pointed)];
    readout.replaceChildren(element("div", `${x} ${Math.round(step).toLocaleString("en")}`));
    const present = shown.filter(([, steps]) => step >= steps[0] && step <= steps.at(-1));
    const readings = present.map(([setting, steps, values]) => [setting, values[nearest(steps, step)]]);
    for (const [setting, value] of readings.sort((a, b) => b[1] - a[1])) {
      const swatch = Object.assign(element("i", ""), { className: "swatch" });
      swatch.style.background = document.getElementById(`show-${setting}`).style.accentColor;
      const line = readout.appendChild(element("div", ""));
      const name = document.getElementById(`name-${setting}`).textContent;
      const figure = value === null ? "–" : percent ? `${(100 * value).toFixed(1)}%` : value;
      line.append(element("b", figure), swatch, name);
    }
    plot.style.setProperty("--pointer", `${100 * (span[0] + ((scaled(step) - first) / (last - first)) * (span[1] - span[0]))}%`);
    const fits = event.clientX + readout.offsetWidth + 30 < innerWidth;
    readout.style.left = `${Math.max(0, fits ? event.clientX + 16 : event.clientX - readout.offsetWidth - 16)}px`;
    readout.style.top = `${Math.max(0, Math.min(event.clientY + 12, innerHeight - readout.offsetHeight - 8))}px`;
  });
}
