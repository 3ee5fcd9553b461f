// Bars that are made of parts, such as a core's time. They are laid out as plain bars, and painted over.
import { bars } from "./bars.js";
import { key } from "./shared.js";

// The same four as the CPU bars on a result's page.
const COLOURS = ["#0072b2", "#56b4e9", "#e69f00", "#8d939c"];

const paintParts = {
  id: "parts",
  afterDatasetsDraw(chart) {
    const { ctx, scales } = chart;
    ctx.save();
    chart.getDatasetMeta(0).data.forEach((bar, index) => {
      let start = 0;
      chart.data.datasets[0].data[index].parts.forEach((part, order) => {
        const left = scales.x.getPixelForValue(start);
        start += part;
        ctx.fillStyle = COLOURS[order % COLOURS.length];
        ctx.fillRect(left, bar.y - bar.height / 2, scales.x.getPixelForValue(start) - left, bar.height);
      });
    });
    ctx.restore();
  },
};

function partKey(name, order) {
  const sample = Object.assign(document.createElement("canvas"), { width: 88, height: 28 });
  Object.assign(sample.getContext("2d"), { fillStyle: COLOURS[order % COLOURS.length] }).fillRect(44, 0, 44, 28);
  const entry = key(name);
  entry.prepend(sample);
  return entry;
}

export function stacks(chart, width) {
  const drawn = bars(chart, width);
  Object.assign(drawn.config.data.datasets[0], { backgroundColor: "transparent", borderWidth: 0 });
  drawn.config.plugins.push(paintParts);
  return { ...drawn, keys: chart.part_names.map(partKey) };
}
