// Builds static/dist, which is committed so that running tunnelbench needs no Node.
// With --check it writes nothing, and fails if the committed files differ from the build.
import fs from "node:fs";
import path from "node:path";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";

const root = path.dirname(fileURLToPath(import.meta.url));
const dist = path.join(root, "static", "dist");

function licenceNotices(inputs) {
  const folders = inputs.map((input) => input.match(/^node_modules\/(@[^/]+\/)?[^/]+/)?.[0]).filter(Boolean);
  const notices = [...new Set(folders)].sort().map((relative) => {
    const folder = path.join(root, relative);
    const { name, version } = JSON.parse(fs.readFileSync(path.join(folder, "package.json"), "utf8"));
    const file = fs.readdirSync(folder).find((each) => /^licen[cs]e/i.test(each));
    const text = fs.readFileSync(path.join(folder, file), "utf8").replaceAll("\r\n", "\n");
    return `== ${name} ${version} ==\n\n${text.trim()}\n`;
  });
  return Buffer.from(notices.join("\n"));
}

const { outputFiles, metafile } = await build({
  absWorkingDir: root,
  entryPoints: ["scripts/site.js", "scripts/charts.js", "styles/site.css"],
  entryNames: "[name]",
  outdir: dist,
  bundle: true,
  minify: true,
  target: ["chrome111", "firefox113", "safari16.4"],
  banner: { js: "/*! The bundled libraries' licences are in LICENSES.txt, beside this file. */" },
  // htmx can evaluate attributes, which site.js turns off.
  logOverride: { "direct-eval": "silent" },
  metafile: true,
  write: false,
});
const built = new Map(outputFiles.map((file) => [path.basename(file.path), Buffer.from(file.contents)]));
built.set("LICENSES.txt", licenceNotices(Object.keys(metafile.inputs)));

fs.mkdirSync(dist, { recursive: true });
const stale = [...new Set([...built.keys(), ...fs.readdirSync(dist)])].filter((name) => {
  const file = path.join(dist, name);
  return !(fs.existsSync(file) && built.get(name)?.equals(fs.readFileSync(file)));
});
if (!process.argv.includes("--check")) {
  for (const name of stale) {
    if (built.has(name)) fs.writeFileSync(path.join(dist, name), built.get(name));
    else fs.rmSync(path.join(dist, name));
  }
} else if (stale.length) {
  console.error(`Stale in static/dist: ${stale.join(", ")}. Run \`npm run build\` in frontend/, and commit.`);
  process.exitCode = 1;
}
