// Shows one section at a time, so a report on a whole folder opens as quickly as one on a kernel.
const sections = JSON.parse(document.getElementById("sections").textContent);
const MARGINS = 84;

function tableCard({ title, head, rows, figures, notes }) {
  const row = (tag, cells) =>
    html("tr", {}, cells.map((cell, column) => html(tag, { class: figures.includes(column) ? "figure" : "" }, cell)));
  const table = html("table", {}, html("thead", {}, row("th", head)), html("tbody", {}, rows.map((cells) => row("td", cells))));
  return card(title, html("div", { class: "scroll" }, table), notes.map((note) => html("p", {}, note)));
}

function show() {
  const index = sections[location.hash.slice(1)]?.title ? Number(location.hash.slice(1)) : 0;
  const main = document.querySelector("main");
  if (!sections.length) return main.replaceChildren("The input has no function with a body.");
  const { title, subtitle, verdict, facts, messages, overflow, scatters, memory, timeline, tables } = sections[index];
  const width = Math.max(main.clientWidth - MARGINS, 320);
  const plan = [memory && memoryCard(memory, width), timeline?.executed.length && timelineCard(timeline, width)];
  main.replaceChildren(
    html(
      "article",
      {},
      html("h1", {}, title, verdict && html("span", { class: `verdict ${verdict}` }, verdict)),
      html("p", {}, subtitle),
      html("div", { class: "facts" }, facts.map(([name, value]) => html("div", {}, html("b", {}, value), name))),
      messages.map((message) => html("pre", {}, message)),
      overflow && overflowCard(overflow, width),
      scatters.map((scatter) => scatterCard(scatter, width)),
      timeline?.witness.length ? plan.toReversed() : plan,
      tables.map(tableCard),
    ),
  );
  chooser.selectedIndex = index;
}

const chooser = html(
  "select",
  { "aria-label": "Section" },
  sections.map(({ title, subtitle, verdict }) => html("option", {}, [title, verdict, subtitle].filter(Boolean).join(" · "))),
);
chooser.onchange = () => (location.hash = chooser.selectedIndex);
if (sections.length > 1) document.querySelector("nav").append(chooser);
addEventListener("hashchange", show);
addEventListener("resize", show);
show();
