// The job page's charts. Their figures come from #chart-data, which polling replaces; the canvas stays.
import { Chart, LinearScale, LineElement, Tooltip } from "chart.js";
import {
  BarWithErrorBar,
  BarWithErrorBarsController,
  LineWithErrorBarsController,
  PointWithErrorBar,
} from "chartjs-chart-error-bars";
import { bars } from "./charts/bars.js";
import { lines } from "./charts/lines.js";

Chart.register(BarWithErrorBar, BarWithErrorBarsController, LineWithErrorBarsController, PointWithErrorBar);
Chart.register(LinearScale, LineElement, Tooltip);
Chart.defaults.font.family = getComputedStyle(document.body).fontFamily;
// A bar that is redrawn each trial would otherwise grow from zero each time.
Object.assign(Chart.defaults, { animation: false, maintainAspectRatio: false });

const canvas = document.getElementById("chart");
const frame = canvas.parentElement;
const legend = document.getElementById("chart-legend");
const choice = document.getElementById("chart-choice");
// Browsers leave a canvas blank beyond about this height, which hundreds of bars reach on a dense screen.
const TALLEST_CANVAS_PX = 32000;
let drawnWidth;

function draw() {
  const chart = JSON.parse(document.getElementById("chart-data").dataset.charts)[choice?.value ?? 0];
  drawnWidth = frame.clientWidth;
  const { config, height, keys } = { bars, lines }[chart.type](chart, drawnWidth);
  config.options.devicePixelRatio = Math.min(devicePixelRatio, TALLEST_CANVAS_PX / height);
  canvas.chart?.destroy();
  frame.style.height = `${height}px`;
  legend.replaceChildren(...keys);
  canvas.setAttribute("aria-label", `${chart.title}. The tables below have the same figures.`);
  canvas.chart = new Chart(canvas, config);
}

draw();
choice?.addEventListener("change", draw);
document.addEventListener("htmx:oobAfterSwap", (event) => event.detail.target.id === "figures" && draw());
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", draw);
addEventListener("resize", () => frame.clientWidth !== drawnWidth && draw());
