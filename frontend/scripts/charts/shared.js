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

const pointsOf = (groups) => groups.flatMap((group) => group.points);
const largest = (groups, field) => Math.max(0, ...pointsOf(groups).map((point) => point[field] ?? 0));

// Neither an unconfirmed figure, nor the wide interval that two trials can give, may squeeze the others to nothing.
export function valueAxis({ axis: title, groups }) {
  const longest = largest(groups.filter((group) => !group.is_unconfirmed), "value") || largest(groups, "value");
  const widest = Math.max(largest(groups, "value"), largest(groups, "high"));
  const max = longest && widest > 2 * longest ? Number((2 * longest).toPrecision(2)) : undefined;
  return { ...axis(title), max, suggestedMax: longest ? undefined : 1 };
}

export function tooltip(width) {
  const fit = (text) => wrap(text, Math.min(width - 40, 420), 700);
  return {
    displayColors: false,
    callbacks: {
      title: ([item]) => fit(item.raw.label),
      label: ({ raw }) => [raw.caption || raw.name, raw.text, ...raw.notes].filter(Boolean).flatMap(fit),
    },
  };
}

export function key(text, className = "") {
  return Object.assign(document.createElement("span"), { textContent: text, className });
}

export function axisKeys({ groups, whiskers }, { max }) {
  const cut = largest(groups, "high") > max ? ". Those that reach the end of the axis go further: see the table" : "";
  const notes = [
    pointsOf(groups).some((point) => point.high !== null) && `Whiskers: ${whiskers}${cut}`,
    largest(groups, "value") > max && "An unconfirmed model's figure lies beyond the end of the axis: see the table",
  ];
  return notes.filter(Boolean).map((note) => key(note, "muted"));
}
