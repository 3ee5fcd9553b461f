// The job page's chart. Its figures come from #chart-data, which polling replaces; the canvas stays.
import { CategoryScale, Chart, LinearScale, Tooltip } from "chart.js";
import { BarWithErrorBar, BarWithErrorBarsController } from "chartjs-chart-error-bars";

Chart.register(BarWithErrorBar, BarWithErrorBarsController, CategoryScale, LinearScale, Tooltip);

const GROUP_HEIGHT_PX = 54;
const AXIS_HEIGHT_PX = 60;
const FIGURE_GAP_PX = 6;
const DIRECTIONS = { upload: "Upload", download: "Download" };

const canvas = document.getElementById("throughput-chart");
const frame = canvas.parentElement;
const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(name).trim();

function tunnelColour(tunnel) {
  const swatch = document.querySelector(`[data-tunnel="${CSS.escape(tunnel)}"]`) ?? frame;
  return getComputedStyle(swatch).getPropertyValue("--tunnel").trim() || colour("--muted");
}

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

function wrap(label, width) {
  const lines = [];
  for (const part of label.split(/(?<=[ -])/)) {
    if (lines.length && (lines.at(-1) + part).trim().length <= width) lines[lines.length - 1] += part;
    else lines.push(part);
  }
  return lines.map((line) => line.trim());
}

const figuresBesideBars = {
  id: "figuresBesideBars",
  afterDatasetsDraw(drawn) {
    const { ctx, data, scales } = drawn;
    ctx.save();
    Object.assign(ctx, { fillStyle: colour("--text"), textBaseline: "middle" });
    ctx.font = `12px ${Chart.defaults.font.family}`;
    data.datasets.forEach((dataset, index) => {
      drawn.getDatasetMeta(index).data.forEach((bar, row) => {
        const point = dataset.data[row];
        const end = Math.min(point.xMax ?? 0, scales.x.max);
        const x = Math.max(point.x === null ? 0 : bar.x, scales.x.getPixelForValue(end));
        ctx.fillText(isNarrow() ? point.short : point.text, x + FIGURE_GAP_PX, bar.y);
      });
    });
    ctx.restore();
  },
};

const isNarrow = () => frame.clientWidth < 520;

function toPoint(bar) {
  const mbit = (bps) => (bps == null ? null : bps / 1e6);
  return {
    x: mbit(bar?.bps),
    xMin: mbit(bar?.low_bps),
    xMax: mbit(bar?.high_bps),
    text: bar?.text ?? "",
    short: bar?.short ?? "",
    detail: bar?.detail ?? "",
  };
}

function draw() {
  const groups = JSON.parse(document.getElementById("chart-data").dataset.groups);
  const colours = groups.map((group) => tunnelColour(group.tunnel));
  frame.style.height = `${groups.length * GROUP_HEIGHT_PX + AXIS_HEIGHT_PX}px`;
  chart.data.labels = groups.map((group) => group.label);
  Object.keys(DIRECTIONS).forEach((direction, index) => {
    Object.assign(chart.data.datasets[index], {
      data: groups.map((group) => toPoint(group.bars[direction])),
      backgroundColor: direction === "upload" ? colours : colours.map(stripes),
      borderColor: colours,
      errorBarColor: colour("--text"),
      errorBarWhiskerColor: colour("--text"),
    });
  });
  const { x, y } = chart.options.scales;
  x.ticks.color = x.title.color = colour("--muted");
  x.grid.color = y.border.color = colour("--line");
  y.ticks.color = colour("--text");
  // Two trials can give an interval many times the mean, which must not squeeze the bars to nothing.
  const points = chart.data.datasets.flatMap((dataset) => dataset.data);
  const longest = Math.max(0, ...points.map((point) => point.x ?? 0));
  const widest = Math.max(0, ...points.map((point) => point.xMax ?? 0));
  x.max = widest > 2 * longest ? Number((2 * longest).toPrecision(2)) : undefined;
  x.suggestedMax = longest ? undefined : 100;
  chart.update();
}

Chart.defaults.font.family = getComputedStyle(document.body).fontFamily;
const chart = new Chart(canvas, {
  type: BarWithErrorBarsController.id,
  data: {
    labels: [],
    datasets: Object.values(DIRECTIONS).map((label) => ({
      label,
      data: [],
      borderWidth: 1.5,
      borderSkipped: false,
      borderRadius: 2,
      categoryPercentage: 0.76,
      barPercentage: 0.88,
      errorBarLineWidth: 1.5,
      errorBarWhiskerLineWidth: 1.5,
      errorBarWhiskerRatio: 0.5,
    })),
  },
  options: {
    indexAxis: "y",
    // A bar that is redrawn each trial would otherwise grow from zero each time.
    animation: false,
    maintainAspectRatio: false,
    layout: { padding: () => ({ right: isNarrow() ? 44 : 124 }) },
    scales: {
      x: {
        type: "linear",
        min: 0,
        title: { display: true, text: "Throughput (Mbit/s)" },
        border: { display: false },
        ticks: { maxRotation: 0, maxTicksLimit: 8 },
      },
      y: {
        type: "category",
        grid: { display: false },
        ticks: {
          autoSkip: false,
          callback(value) {
            return wrap(this.getLabelForValue(value), isNarrow() ? 15 : 30);
          },
        },
      },
    },
    plugins: { tooltip: { callbacks: { label: (item) => `${item.dataset.label}: ${item.raw.detail}` } } },
  },
  plugins: [figuresBesideBars],
});
canvas.chart = chart;

draw();
document.addEventListener("htmx:oobAfterSwap", (event) => event.detail.target.id === "figures" && draw());
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", draw);
