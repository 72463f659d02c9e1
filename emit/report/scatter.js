// Bytes against cycles for each planner, with our trade-off curve.
function scatterCard({ title, axes, points, curve, bytes_bound, cycle_bounds }, width) {
  const [left, bottom, right, top] = [AXIS_WIDTH + 20, 380, width - 130, 16];
  const all = [...points, ...curve];
  const widest = 1.05 * largest(all.map((point) => point.bytes)) || 1;
  const heights = [...all.map((point) => point.cycles), ...Object.values(cycle_bounds)];
  const [low, high] = [0.92 * Math.min(...heights), 1.04 * largest(heights)];
  const x = (value) => left + ((right - left) * value) / widest;
  const y = (value) => bottom - ((bottom - top) * (value - low)) / (high - low);
  const inBytes = widest > 64;

  // Planners that agree share a point, and a label that would cover another moves down.
  const spots = Map.groupBy(points, (point) => [Math.round(x(point.bytes) / 4), Math.round(y(point.cycles) / 4)].join());
  const taken = [];
  const label = (at, level, words, kind) => {
    const size = words.length * CHARACTER_WIDTH;
    const start = at + 9 + size > width ? at - 9 - size : at + 9;
    while (taken.some((other) => Math.abs(other.level - level) < 12 && other.start < start + size && start < other.end)) {
      level += 6;
    }
    taken.push({ start, end: start + size, level });
    return start > at ? text(start, level, words, kind) : text(at - 9, level, words, kind, "end");
  };
  const dot = (point, r, kind, words) => {
    const tip = `${words}\n${axes[0]}: ${number(point.bytes)}\n${axes[1]}: ${number(point.cycles)}`;
    return svg("circle", { cx: x(point.bytes), cy: y(point.cycles), r, class: kind, tip });
  };
  const spot = (same) => {
    const words = same.map((point) => point.label).join(", ");
    return [dot(same[0], 6, "point", words), label(x(same[0].bytes), y(same[0].cycles) - 6, words, "label halo")];
  };
  const front = curve
    .toSorted((a, b) => a.bytes - b.bytes || a.cycles - b.cycles)
    .filter((point, index, sorted) => sorted.slice(0, index).every((smaller) => smaller.cycles > point.cycles));

  return card(
    title,
    html("p", {}, "Lower left is better. Dashed lines are bounds.", front.length && " The blue curve is ptoplan under growing budgets."),
    svg(
      "svg",
      { width, height: bottom + 44, role: "img", "aria-label": title },
      ticks(0, widest, 8, inBytes).map((value) => [
        line(x(value), top, x(value), bottom, "grid"),
        text(x(value), bottom + 16, (inBytes ? bytes : number)(value), "", "middle"),
      ]),
      ticks(low, high, 7).map((value) => [
        line(left, y(value), right, y(value), "grid"),
        text(left - 6, y(value) + 4, number(value), "", "end"),
      ]),
      text((left + right) / 2, bottom + 36, axes[0], "label", "middle"),
      svg("g", { transform: `translate(12 ${bottom / 2}) rotate(-90)` }, text(0, 0, axes[1], "label", "middle")),
      Object.entries(cycle_bounds).map(([name, value]) => [
        line(left, y(value), right, y(value), "bound"),
        label(right, y(value) + 4, name, ""),
      ]),
      bytes_bound && [line(x(bytes_bound), top, x(bytes_bound), bottom, "bound"), text(x(bytes_bound), 10, "bound in source order")],
      svg("polyline", { class: "curve", points: front.map((point) => [x(point.bytes), y(point.cycles)]).join(" ") }),
      [...spots.values()].map(spot),
      front.map((point) => dot(point, 3, "on-curve", point.label)),
    ),
  );
}
