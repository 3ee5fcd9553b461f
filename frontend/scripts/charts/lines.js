// A figure against the payload's size or against named steps, with one line for each group.
import { drawPoint } from "chart.js/helpers";
import { LineWithErrorBarsController } from "chartjs-chart-error-bars";
import { axis, axisKeys, colour, font, key, tooltip, tunnelColour, valueAxis } from "./shared.js";

// Set-ups of one tunnel share its colour. The two lengths have no common factor, which gives 20 styles.
const SHAPES = ["circle", "rect", "triangle", "rectRot"];
const DASHES = [[], [7, 4], [2, 3], [9, 3, 2, 3], [14, 4]];
const POINT_PX = 5;

function toDataset(group, index, groups) {
  const own = tunnelColour(group.tunnel);
  const rank = groups.slice(0, index).filter((other) => other.tunnel === group.tunnel).length;
  return {
    label: group.label,
    data: group.points.map((point) => ({
      ...point,
      label: group.label,
      y: point.value,
      yMin: point.low,
      yMax: point.high,
    })),
    borderColor: own,
    borderWidth: 2,
    borderDash: DASHES[rank % DASHES.length],
    pointStyle: SHAPES[index % SHAPES.length],
    // The points of chartjs-chart-error-bars read these without Chart.js's `point` prefix.
    radius: POINT_PX,
    hoverRadius: POINT_PX + 1,
    hitRadius: POINT_PX,
    backgroundColor: group.points.map((point) => (point.is_lower_bound ? colour("--surface") : own)),
    errorBarColor: own,
    // The ends of a narrow interval would fill a hollow point.
    errorBarWhiskerSize: 0,
  };
}

function lineKey({ label, borderColor, borderDash, pointStyle }) {
  const sample = Object.assign(document.createElement("canvas"), { width: 88, height: 28 });
  const pen = Object.assign(sample.getContext("2d"), { strokeStyle: borderColor, fillStyle: borderColor, lineWidth: 2 });
  pen.scale(2, 2);
  pen.setLineDash(borderDash);
  pen.moveTo(0, 7);
  pen.lineTo(44, 7);
  pen.stroke();
  drawPoint(pen, { pointStyle, radius: POINT_PX, borderWidth: 0 }, 22, 7);
  const entry = key(label);
  entry.prepend(sample);
  return entry;
}

function stepsOrNumbers({ x_axis: title, x_labels: labels }) {
  const numbers = axis(title);
  if (!labels.length) return numbers;
  return {
    ...numbers,
    min: -0.5,
    max: labels.length - 0.5,
    afterBuildTicks: (scale) => (scale.ticks = labels.map((_, value) => ({ value }))),
    ticks: { color: numbers.ticks.color, maxRotation: 45, callback: (index) => labels[index] },
  };
}

const MARK_LABEL_PX = 16;

function marking(marks) {
  return {
    id: "marks",
    beforeDatasetsDraw({ ctx: pen, chartArea: area, scales }) {
      pen.save();
      Object.assign(pen, { strokeStyle: colour("--text"), fillStyle: colour("--text"), font: font(600), lineWidth: 1 });
      pen.setLineDash([4, 4]);
      marks.forEach(({ x, label }, index) => {
        const at = scales.x.getPixelForValue(x);
        const top = area.top - (marks.length - index) * MARK_LABEL_PX;
        const isLeft = at > (area.left + area.right) / 2;
        pen.beginPath();
        pen.moveTo(at, top);
        pen.lineTo(at, area.bottom);
        pen.stroke();
        Object.assign(pen, { textAlign: isLeft ? "right" : "left", textBaseline: "top" });
        pen.fillText(label, at + (isLeft ? -5 : 5), top);
      });
      pen.restore();
    },
  };
}

export function lines(chart, width) {
  const datasets = chart.groups.map(toDataset);
  const { marks } = chart;
  const options = {
    layout: { padding: { top: marks.length * MARK_LABEL_PX } },
    scales: { x: stepsOrNumbers(chart), y: valueAxis(chart) },
    plugins: { tooltip: tooltip(width) },
  };
  const hasBounds = chart.groups.some((group) => group.points.some((point) => point.is_lower_bound));
  const hollow = hasBounds ? [key("Hollow: at least this much", "muted")] : [];
  return {
    config: { type: LineWithErrorBarsController.id, data: { datasets }, options, plugins: [marking(marks)] },
    height: Math.min(Math.max(width * 0.45, 320), 460),
    keys: [...datasets.map(lineKey), ...axisKeys(chart, options.scales.y), ...hollow],
  };
}
