// The pipes over time, and the same run as a Chrome trace.
const CAUSES = {
  "true dependence": "#cfd8e3",
  "reuse of an address": "#f6b45f",
  "event ids": "#c9a4ec",
  unnecessary: "#8fd6b4",
  "never returns": "#f29aa3",
  "other sync": "#e6e2d3",
};
const LANE = 46;
const BAR = 24;
const SYNC_CYCLES = 1;
const ARROW_SPACING = 5; // Pixels for each flag, below which arrows would hide the bars.

function executions(timeline) {
  return timeline.executed.map((instruction, index) => {
    const [start, end, iteration] = [timeline.starts[index], timeline.ends[index], timeline.iterations[index]];
    const { kind } = timeline.instructions[instruction];
    const stalls = (kind === "wait" || kind === "barrier") && end - start > SYNC_CYCLES + 0.2;
    return { ...timeline.instructions[instruction], start, end, iteration, stalls };
  });
}

/** One microsecond of the trace is one modelled cycle. */
function chromeTrace(timeline) {
  const all = executions(timeline);
  const lane = (pipe) => ({ pid: 1, tid: timeline.pipes.indexOf(pipe) + 1 });
  // A set fires when its pipe's work is complete, but does not occupy the pipe until then.
  const slices = all.map(({ name, kind, pipe, line, detail, cause, start, end, iteration, stalls }, index) => ({
    ph: "X",
    name: stalls ? `stall: ${cause}` : name,
    cat: kind,
    ts: start,
    dur: kind === "set" ? SYNC_CYCLES : +(end - start).toFixed(1),
    args: { instruction: name, line, iteration, detail, witness: timeline.witness.includes(index) },
    ...lane(pipe),
  }));
  const flows = timeline.flags.flatMap(([set, wait], id) => [
    { ph: "s", id, name: "flag", cat: "flag", ts: all[set].start + SYNC_CYCLES / 2, ...lane(all[set].pipe) },
    { ph: "f", bp: "e", id, name: "flag", cat: "flag", ts: all[wait].end - SYNC_CYCLES / 2, ...lane(all[wait].pipe) },
  ]);
  const names = timeline.pipes.map((name) => ({ ph: "M", name: "thread_name", args: { name }, ...lane(name) }));
  const process = { ph: "M", name: "process_name", pid: 1, args: { name: "modelled cycles, 1 us each" } };
  return { traceEvents: [process, ...names, ...slices, ...flows] };
}

function saveTrace(timeline) {
  const file = new Blob([JSON.stringify(chromeTrace(timeline))], { type: "application/json" });
  html("a", { href: URL.createObjectURL(file), download: "trace.json" }).click();
}

function timelineChart(timeline, all) {
  const height = LANE * timeline.pipes.length + 20;
  const first = all.reduce((least, { start }) => Math.min(least, start), Infinity);
  const last = largest(timeline.ends);
  const y = (pipe) => 16 + LANE * timeline.pipes.indexOf(pipe);

  function draw(width) {
    const x = (time) => 2 + ((width - 8) * (time - first)) / (last - first || 1);
    const tip = ({ name, line, iteration, start, end, stalls, cause, detail }) =>
      [
        `${name} (line ${line}${iteration && `, iteration ${iteration}`})`,
        `cycles ${number(start)} to ${number(end)}${stalls ? `, stalled: ${cause}` : ""}`,
        detail,
      ].join("\n");
    const bar = (run) => {
      const place = [x(run.start), y(run.pipe), x(run.end) - x(run.start), BAR];
      if (run.kind === "work") return box(...place, { class: "work", tip: tip(run) }, run.name, "on-dark");
      return run.stalls && box(...place, { class: "stall", fill: CAUSES[run.cause], tip: tip(run) }, run.cause);
    };
    const arrow = ([set, wait]) => {
      const [from, to] = [all[set], all[wait]];
      const down = y(to.pipe) > y(from.pipe);
      return line(x(from.end), y(from.pipe) + BAR * down, x(to.end), y(to.pipe) + BAR * !down, "flag", tip(to));
    };
    const witness = (index) => {
      const run = all[index];
      const [left, right] = [x(run.start), Math.max(x(run.end), x(run.start) + 4)];
      const words = `${run.name}, line ${run.line}${run.iteration && `, iteration ${run.iteration}`}`;
      const below = timeline.witness.find((other) => all[other].pipe === run.pipe) !== index;
      const [at, anchor] = left > width / 2 ? [right, "end"] : [left, "start"];
      return [
        box(left, y(run.pipe), right - left, BAR, { class: "witness", tip: tip(run) }, ""),
        text(at, y(run.pipe) + (below ? BAR + 13 : -5), words, "alarm halo", anchor),
      ];
    };
    const head = { id: "arrow", viewBox: "0 0 6 6", refX: 6, refY: 3, markerWidth: 6, markerHeight: 6, orient: "auto" };
    const hasArrows = timeline.flags.length * ARROW_SPACING <= width;
    return svg(
      "svg",
      { width, height, role: "img", "aria-label": "Timeline of the pipes" },
      svg("marker", head, svg("path", { d: "M0 0L6 3L0 6z" })),
      ticks(first, last, width / 110).map((time) => [
        line(x(time), 0, x(time), height - 16, "grid"),
        text(x(time), height - 4, number(time), "", x(time) > width - 60 ? "end" : "start"),
      ]),
      all.map(bar),
      hasArrows ? timeline.flags.map(arrow) : text(4, 10, "Zoom in to see the flags."),
      timeline.witness.map(witness),
    );
  }

  const labels = timeline.pipes.map((pipe) => text(AXIS_WIDTH - 8, y(pipe) + 16, pipe, "label", "end"));
  return { draw, axis: svg("svg", { width: AXIS_WIDTH, height }, labels, text(4, height - 4, "cycles")) };
}

function timelineCard(timeline, width) {
  const all = executions(timeline);
  const { buttons, charts } = zoomable([timelineChart(timeline, all)], width);
  const key = (colour, words) => html("span", {}, html("i", { style: `background: ${colour}` }), words);
  const causes = Object.keys(CAUSES).filter((cause) => all.some((run) => run.stalls && run.cause === cause));
  const legend = [
    key("var(--work)", "work"),
    causes.map((cause) => key(CAUSES[cause], `stall: ${cause}`)),
    timeline.witness.length && key("var(--bad)", "witness"),
    html("span", {}, "→ flag"),
  ];
  const save = html("button", { onclick: () => saveTrace(timeline) }, "Save trace for Perfetto");
  return card(
    "Pipes, in modelled cycles",
    html("p", {}, timeline.caption),
    html("div", { class: "controls" }, html("div", { class: "legend" }, legend), buttons, save),
    charts,
  );
}
