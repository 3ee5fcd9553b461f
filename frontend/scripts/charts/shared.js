// What bars and lines have in common.
import { Chart } from "chart.js";

export const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(name).trim();
export const font = (weight = 400) => `${weight} 12px ${Chart.defaults.font.family}`;

export function tunnelColour(tunnel) {
  const swatch = document.body.appendChild(document.createElement("span"));
  swatch.dataset.tunnel = tunnel;
  const found = getComputedStyle(swatch).getPropertyValue("--tunnel").trim();
  swatch.remove();
  return found;
}

const ruler = document.createElement("canvas").getContext("2d");

export function widthOf(text, weight) {
  ruler.font = font(weight);
  return ruler.measureText(text).width;
}

export function wrap(text, width, weight) {
  const lines = [];
  for (const word of text.split(" ").filter(Boolean)) {
    if (lines.length && widthOf(`${lines.at(-1)} ${word}`, weight) <= width) lines[lines.length - 1] += ` ${word}`;
    else lines.push(word);
  }
  return lines;
}

export function axis(title) {
  return {
    type: "linear",
    min: 0,
    title: { display: true, text: title, color: colour("--muted") },
    border: { display: false },
    grid: { color: colour("--line") },
    ticks: { maxRotation: 0, maxTicksLimit: 8, color: colour("--muted") },
  };
}

// Two trials can give an interval many times the mean, which must not squeeze the figures to nothing.
export function valueAxis(title, points) {
  const longest = Math.max(0, ...points.map((point) => point.value ?? 0));
  const widest = Math.max(0, ...points.map((point) => point.high ?? 0));
  const max = longest && widest > 2 * longest ? Number((2 * longest).toPrecision(2)) : undefined;
  return { ...axis(title), max, suggestedMax: longest ? undefined : 1 };
}

export function tooltip(width) {
  const fit = (text) => wrap(text, Math.min(width - 40, 420), 700);
  return {
    displayColors: false,
    callbacks: {
      title: ([item]) => fit(item.raw.label),
      label: ({ raw }) => [raw.traffic ?? raw.name, raw.text, ...raw.notes].filter(Boolean).flatMap(fit),
    },
  };
}

export function key(text, className = "") {
  return Object.assign(document.createElement("span"), { textContent: text, className });
}

export function whiskerKey(chart, { max }) {
  const cut = max === undefined ? "" : ". Those that reach the end of the axis go further: see the table";
  return key(`Whiskers: ${chart.whiskers ?? "95% interval"}${cut}`, "muted");
}
