// Time series, drawn by uPlot, and the bars of a waterfall.

import { box } from "./elements.js";

/** A canvas cannot use a CSS variable, so it is resolved here. @param {string} name */
function color(name) {
  const probe = document.body.appendChild(box(""));
  probe.style.color = `var(--${name})`;
  const resolved = getComputedStyle(probe).color;
  probe.remove();
  return resolved;
}

/**
 * @param {string} description @param {number[]} times In seconds.
 * @param {[label: string, values: (number | null)[]][]} series @param {(value: number) => string} format
 * @param {number} [top] Where the axis ends, if that is fixed.
 */
export function chart(description, times, series, format, top) {
  const target = Object.assign(box("chart"), { role: "img", ariaLabel: description });
  const axis = { stroke: color("faint"), grid: { stroke: color("line"), width: 1 }, ticks: { show: false } };
  const lines = series.map(([label], index) => {
    const stroke = color(`series-${index}`);
    /** @type {import("uplot").Series} */
    const line = { label, stroke, width: 2, value: (_, value) => (value === null ? "" : format(value)) };
    return { ...line, points: { size: 5, fill: stroke, show: series[index]?.[1].includes(null) } };
  });
  /** @type {import("uplot").Options} */
  const options = {
    width: 400,
    height: 180,
    cursor: { y: false, drag: { x: false } },
    scales: { y: { range: (_plot, _least, most) => [0, top ?? (most > 0 ? most * 1.1 : 1)] } },
    axes: [
      { ...axis, space: 80 },
      { ...axis, size: 64, values: (_, values) => values.map(format) },
    ],
    series: [
      { label: "time", value: (_, time) => (time === null ? "" : new Date(time * 1000).toLocaleTimeString("sv")) },
      ...lines,
    ],
  };
  const plot = new uPlot(options, [times, ...series.map(([, values]) => values)], target);
  const observer = new ResizeObserver(() => {
    if (target.isConnected) return plot.setSize({ width: target.clientWidth, height: options.height });
    observer.disconnect();
    plot.destroy();
  });
  observer.observe(target);
  return target;
}

/** @param {number} start @param {number} length Both as shares of the whole. @param {number} series */
export function bar(start, length, series) {
  const filled = box("");
  Object.assign(filled.style, {
    left: `${100 * start}%`,
    width: `${100 * length}%`,
    background: `var(--series-${series}, var(--line))`,
  });
  return box("track", filled);
}
