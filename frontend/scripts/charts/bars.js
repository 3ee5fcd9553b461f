// Groups of bars, each under or beside its label.
// The vertical scale counts pixels, so that each set-up gets the room that its name and its bars need.
import { BarWithErrorBarsController } from "chartjs-chart-error-bars";
import { axisKeys, colour, font, tooltip, tunnelColour, valueAxis, widthOf, wrap } from "./shared.js";

const LINE_PX = 16;
const BAR_PX = 15;
const BAR_GAP_PX = 4;
const GROUP_GAP_PX = 14;
const TEXT_GAP_PX = 8;
const AXIS_PX = 56;
const NARROW_PX = 640;
const BOLD = 600;

// Stripes tell the directions apart without a second colour.
function stripes(stroke) {
  const tile = Object.assign(document.createElement("canvas"), { width: 6, height: 6 });
  const pen = Object.assign(tile.getContext("2d"), { strokeStyle: stroke, lineWidth: 2 });
  for (const offset of [-6, 0, 6]) {
    pen.moveTo(offset - 1, 7);
    pen.lineTo(offset + 7, -1);
  }
  pen.stroke();
  return pen.createPattern(tile, "repeat");
}

function column(texts, most, weight) {
  const widest = Math.max(0, ...texts.map((text) => widthOf(text, weight)));
  return widest && Math.min(Math.ceil(widest), most) + TEXT_GAP_PX;
}

function arrange(groups, width) {
  const isNarrow = width < NARROW_PX;
  const names = groups.flatMap((group) => group.points.map((bar) => bar.name));
  const labelsPx = isNarrow ? 0 : column(groups.map((group) => group.label), width * 0.3, BOLD) + TEXT_GAP_PX;
  const namesPx = column(names, width * (isNarrow ? 0.3 : 0.2));
  const labels = [];
  const points = [];
  let y = GROUP_GAP_PX / 2;
  for (const { label, tunnel, points: bars } of groups) {
    const lines = wrap(label, isNarrow ? width : labelsPx - 2 * TEXT_GAP_PX, BOLD);
    labels.push({ lines, y });
    const labelEnd = y + lines.length * LINE_PX + BAR_GAP_PX;
    if (isNarrow) y = labelEnd;
    for (const bar of bars) {
      const nameLines = wrap(bar.name, namesPx - TEXT_GAP_PX);
      const height = Math.max(nameLines.length, 1) * LINE_PX;
      const shown = isNarrow ? bar.text.replace("at least", "≥").replace(" packets/s", "/s") : bar.text;
      const place = { x: bar.value, xMin: bar.low, xMax: bar.high, y: y + height / 2 };
      points.push({ ...bar, ...place, label, nameLines, shown, colour: tunnelColour(tunnel) });
      y += height + BAR_GAP_PX;
    }
    y = Math.max(y, labelEnd) + GROUP_GAP_PX;
  }
  return { labels, points, left: labelsPx + namesPx, height: y - GROUP_GAP_PX / 2 };
}

function texts({ labels, points }) {
  return {
    id: "texts",
    afterDatasetsDraw({ ctx, scales: { x, y } }) {
      const write = (lines, left, top) =>
        lines.forEach((line, index) => ctx.fillText(line, left, y.getPixelForValue(top + (index + 0.5) * LINE_PX)));
      ctx.save();
      Object.assign(ctx, { fillStyle: colour("--text"), textBaseline: "middle", font: font(BOLD) });
      for (const label of labels) write(label.lines, 0, label.y);
      ctx.font = font();
      for (const point of points) {
        const end = Math.min(Math.max(point.value ?? 0, point.high ?? 0), x.max);
        write([point.shown], x.getPixelForValue(end) + TEXT_GAP_PX, point.y - LINE_PX / 2);
      }
      Object.assign(ctx, { fillStyle: colour("--muted"), textAlign: "right" });
      for (const { nameLines, y: middle } of points) {
        write(nameLines, x.left - TEXT_GAP_PX, middle - (nameLines.length * LINE_PX) / 2);
      }
      ctx.restore();
    },
  };
}

export function bars(chart, width) {
  const layout = arrange(chart.groups, width);
  const { points, left, height } = layout;
  const dataset = {
    data: points,
    backgroundColor: points.map((point) => (point.direction === "download" ? stripes(point.colour) : point.colour)),
    borderColor: points.map((point) => point.colour),
    borderWidth: 1.5,
    borderSkipped: false,
    borderRadius: 2,
    barThickness: BAR_PX,
    errorBarColor: colour("--text"),
    errorBarWhiskerColor: colour("--text"),
    errorBarLineWidth: 1.5,
    errorBarWhiskerLineWidth: 1.5,
    errorBarWhiskerRatio: 0.5,
  };
  const options = {
    indexAxis: "y",
    layout: { padding: { left, right: column(points.map((point) => point.shown), width / 2) + 2 } },
    scales: {
      x: valueAxis(chart),
      y: { type: "linear", display: false, reverse: true, offset: false, min: 0, max: height },
    },
    plugins: { tooltip: tooltip(width) },
  };
  return {
    config: { type: BarWithErrorBarsController.id, data: { datasets: [dataset] }, options, plugins: [texts(layout)] },
    height: height + AXIS_PX,
    keys: axisKeys(chart, options.scales.x),
  };
}
