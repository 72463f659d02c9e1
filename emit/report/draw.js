// Elements, axes and tooltips. Strings from the data only ever become text nodes.
const CHARACTER_WIDTH = 6.8;
const AXIS_WIDTH = 64;
const tips = new WeakMap();

function filled(element, { tip, onclick, ...attributes }, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  for (const child of children.flat(Infinity)) if (child) element.append(child);
  if (tip) tips.set(element, tip);
  if (onclick) element.onclick = onclick;
  return element;
}

const html = (tag, attributes, ...children) => filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const line = (x1, y1, x2, y2, kind, tip) => svg("line", { x1, y1, x2, y2, class: kind, tip });
const text = (x, y, words, kind = "", anchor = "start") =>
  svg("text", { x, y, class: kind, "text-anchor": anchor }, words);
const card = (title, ...children) => html("section", {}, html("h2", {}, title), children);
const number = (value) => value.toLocaleString("en-US", { maximumFractionDigits: value < 10 ? 3 : 0 });
const bytes = (value) => (value < 1024 ? `${number(value)} B` : `${+(value / 1024).toFixed(2)} KiB`);
const pastel = (index) => `hsl(${(index * 137.5 + 205) % 360} 62% 78%)`;
const largest = (values) => values.reduce((a, b) => Math.max(a, b), 0);

/** A rectangle, with as much of its name as fits. */
function box(x, y, width, height, attributes, name, kind = "label") {
  const room = Math.floor((width - 4) / CHARACTER_WIDTH);
  const shown = name.length > room ? `${name.slice(0, room - 1)}…` : name;
  return [
    svg("rect", { x, y, width: Math.max(width, 1), height: Math.max(height, 1), rx: 2, ...attributes }),
    height >= 11 && room >= 3 && text(x + 3, y + height / 2 + 4, shown, kind),
  ];
}

/** At most about `count` round values from `low` to `high`; with `binary`, multiples of a power of two. */
function ticks(low, high, count, binary = false) {
  const least = (high - low || 1) / count;
  const decade = 10 ** Math.floor(Math.log10(least));
  const step = binary ? 2 ** Math.ceil(Math.log2(least)) : [1, 2, 5, 10].find((n) => n * decade >= least) * decade;
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, index) => (first + index) * step);
}

/** Charts that scroll sideways beside fixed axes. `draw(width)` is called again at each zoom. */
function zoomable(charts, width, zoom = 1) {
  const panes = charts.map(() => html("div", { class: "scroll" }));
  const redraw = (factor) => {
    const before = zoom;
    zoom = Math.min(256, Math.max(1, zoom * factor));
    panes.forEach((pane, index) => {
      const middle = ((pane.scrollLeft + pane.clientWidth / 2) * zoom) / before;
      pane.replaceChildren(charts[index].draw((width - AXIS_WIDTH) * zoom));
      pane.scrollLeft = middle - pane.clientWidth / 2;
    });
  };
  redraw(1);
  const factors = Object.entries({ "Zoom in": 2, "Zoom out": 0.5, Fit: 0 });
  return {
    buttons: factors.map(([name, factor]) => html("button", { onclick: () => redraw(factor) }, name)),
    charts: charts.map((chart, index) => html("div", { class: "chart" }, chart.axis, panes[index])),
  };
}

document.addEventListener("mousemove", (event) => {
  const tip = document.getElementById("tip");
  tip.hidden = !tips.has(event.target);
  if (tip.hidden) return;
  tip.textContent = tips.get(event.target);
  tip.style.left = `${Math.max(0, Math.min(event.clientX + 14, innerWidth - 460))}px`;
  tip.style.top = `${Math.min(event.clientY + 16, innerHeight - tip.offsetHeight - 4)}px`;
});
