// Draws each chart on the page: those of parts/chart.html, and the job page's, whose figures polling replaces.
import { Chart, LinearScale, LineElement, Tooltip } from "chart.js";
import {
  BarWithErrorBar,
  BarWithErrorBarsController,
  LineWithErrorBarsController,
  PointWithErrorBar,
} from "chartjs-chart-error-bars";
import { bars } from "./charts/bars.js";
import { lines } from "./charts/lines.js";
import { savePng } from "./charts/png.js";
import { stacks } from "./charts/stacks.js";

Chart.register(BarWithErrorBar, BarWithErrorBarsController, LineWithErrorBarsController, PointWithErrorBar);
Chart.register(LinearScale, LineElement, Tooltip);
Chart.defaults.font.family = getComputedStyle(document.body).fontFamily;
// A bar that is redrawn each trial would otherwise grow from zero each time.
Object.assign(Chart.defaults, { animation: false, maintainAspectRatio: false });

// Browsers leave a canvas blank beyond about this height, which hundreds of bars reach on a dense screen.
const TALLEST_CANVAS_PX = 32000;

function mount(card, read) {
  const canvas = card.querySelector(".chart canvas");
  const frame = canvas.parentElement;
  const legend = card.querySelector(".chart-legend");
  let drawnWidth;

  function draw() {
    const chart = read();
    drawnWidth = frame.clientWidth;
    const { config, height, keys } = { bars, lines, stacks }[chart.type](chart, drawnWidth);
    config.options.devicePixelRatio = Math.min(Math.max(devicePixelRatio, 2), TALLEST_CANVAS_PX / height);
    canvas.chart?.destroy();
    frame.style.height = `${height}px`;
    legend.replaceChildren(...keys);
    canvas.setAttribute("aria-label", `${chart.title}. A table on this page has the same figures.`);
    canvas.chart = new Chart(canvas, config);
  }

  draw();
  card.querySelector("[data-save-png]")?.addEventListener("click", () => savePng(read(), canvas, legend));
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", draw);
  // Also fires when a closed <details> that holds the chart is opened.
  new ResizeObserver(() => frame.clientWidth !== drawnWidth && requestAnimationFrame(draw)).observe(frame);
  return draw;
}

for (const card of document.querySelectorAll("[data-chart]")) mount(card, () => JSON.parse(card.dataset.chart));

if (document.getElementById("chart-data")) {
  const choice = document.getElementById("chart-choice");
  const read = () => JSON.parse(document.getElementById("chart-data").dataset.charts)[choice?.value ?? 0];
  const draw = mount(document.getElementById("chart").closest(".chart-card"), read);
  choice?.addEventListener("change", draw);
  document.addEventListener("htmx:oobAfterSwap", (event) => event.detail.target.id === "figures" && draw());
}
