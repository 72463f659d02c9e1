// Memory maps: address against position in the program.
function spaceChart(memory, space, height) {
  // A plan far below the capacity would be a sliver, so the axis then stops short of it.
  const top = space.peak > space.capacity / 2 ? space.capacity : space.peak || 1;
  const y = (address) => 16 + height * (1 - address / top);
  const levels = ticks(0, top, height / 36, true);
  const depths = [...new Set(memory.loops.map((loop) => loop.depth))].sort((a, b) => a - b);
  const total = y(0) + 22 + 5 * depths.length;
  const tiles = [...new Set(space.stays.map((stay) => stay.name + stay.line))];

  function draw(width) {
    const x = (position) => (width * position) / (memory.positions.length || 1);
    const stay = ({ name, line, address, size, first, last, slot, slots }) => {
      const tip = [
        `${name} (line ${line})${slots > 1 ? `, slot ${slot} of ${slots}` : ""}`,
        `bytes [${number(address)}, ${number(address + size)}), ${bytes(size)}`,
        `from ${memory.positions[first]} to ${memory.positions[last]}`,
      ].join("\n");
      const style = { class: "stay", fill: pastel(tiles.indexOf(name + line)), "fill-opacity": 0.9, tip };
      const label = slots > 1 ? `${name}[${slot}]` : name;
      // A stay runs from the middle of one op to the middle of another, so an op in place joins two.
      const [from, to] = first === last ? [first + 0.05, last + 0.95] : [first + 0.5, last + 0.5];
      return box(x(from), y(address + size), x(to - from), y(0) - y(size), style, label);
    };
    const loop = ({ line: at, depth, first, last }) => {
      const level = y(0) + 5 + 5 * depths.indexOf(depth);
      return [
        svg("rect", { class: "band", x: x(first), y: y(top), width: x(last + 1 - first), height }),
        line(x(first) + 1, level, x(last + 1) - 1, level, "loop", `the loop at line ${at}`),
      ];
    };
    const limit = (value, kind, words, at, anchor) => [
      line(0, y(value), width, y(value), kind),
      text(at, y(value) - 4, `${words} ${bytes(value)}`, "label halo", anchor),
    ];
    const positions = ticks(0, memory.positions.length - 1, width / 70).filter(Number.isInteger);
    return svg(
      "svg",
      { width, height: total, role: "img", "aria-label": `Memory map of ${space.space}` },
      levels.map((level) => line(0, y(level), width, y(level), "grid")),
      memory.loops.map(loop),
      positions.map((position) => text(x(position + 0.5), total - 5, `${position}`, "", position ? "end" : "start")),
      space.stays.toSorted((a, b) => b.size - a.size).map(stay),
      top === space.capacity && limit(top, "capacity", "capacity", width - 2, "end"),
      space.lower_bound && limit(space.lower_bound, "bound", "lower bound", 2, "start"),
    );
  }

  const labels = levels.map((level) => text(AXIS_WIDTH - 6, y(level) + 4, bytes(level), "", "end"));
  return { draw, axis: svg("svg", { width: AXIS_WIDTH, height: total }, labels) };
}

function memoryCard(memory, width) {
  const height = memory.spaces.length > 1 ? 130 : 260;
  const { buttons, charts } = zoomable(memory.spaces.map((space) => spaceChart(memory, space, height)), width);
  const heading = ({ space, peak, capacity }) =>
    html("h3", {}, `${space}: peak ${bytes(peak)}, ${Math.round((100 * peak) / capacity)}% of ${bytes(capacity)}`);
  const legend = "Address against the ops in program order. Loops are shaded, and [n] numbers the slots of a tile that has several.";
  return card(
    "Memory",
    html("div", { class: "controls" }, html("div", { class: "legend" }, legend), buttons),
    memory.spaces.map((space, index) => [heading(space), charts[index]]),
  );
}

function overflowCard({ space, needed, available, tiles }, width) {
  const sum = tiles.reduce((total, [, size]) => total + size, 0);
  const x = (value) => ((width - 2) * value) / Math.max(sum, needed);
  let end = 0;
  const tile = ([name, size], index) => {
    const style = { class: "culprit", fill: pastel(index), tip: `${name}: ${number(size)} bytes` };
    return box(x((end += size) - size), 22, x(size), 44, style, `${name} ${bytes(size)}`);
  };
  const anchor = x(available) > width / 2 ? "end" : "start";
  return card(
    `The tiles to blame in ${space}`,
    svg(
      "svg",
      { width, height: 78, role: "img", "aria-label": "The tiles side by side" },
      tiles.map(tile),
      line(x(available), 16, x(available), 74, "capacity"),
      text(x(available), 12, `${bytes(available)} available`, "alarm", anchor),
    ),
  );
}
