"use strict";
// Every name reaches the page as a text node, and Plotly only after `escaped`.

const byId = (id) => document.getElementById(id);
const view = { env: null, axis: "step", log: null, hidden: new Set(), sort: null };
const AXES = { step: "steps", seconds: "training seconds" };
let data = JSON.parse(byId("data").textContent);

function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

function button(children, pressed, change) {
  const onclick = () => { change(); draw(); };
  return make("button", { ariaPressed: String(pressed), onclick }, ...children);
}

function dot(colour) {
  const element = make("span", { className: "dot" });
  element.style.background = colour;
  return element;
}

const escaped = (text) => text.replace(/[&<>%$]/g, (c) => `&#${c.charCodeAt(0)};`);
const counted = (count, word) => `${count} ${word}${count === 1 ? "" : "s"}`;
const card = (title, ...children) => make("section", { className: "card" }, make("h2", {}, title), ...children);
const number = (x) => x === null ? "" : x.toLocaleString("en", Math.abs(x) >= 1000 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 4 });

function table(header, rows) {
  const line = (tag, cells) => make("tr", {}, ...cells.map((cell) => make(tag, {}, ...[cell].flat())));
  const body = make("tbody", {}, ...rows.map((cells) => line("td", cells)));
  return make("div", { className: "scroll" }, make("table", {}, make("thead", {}, line("th", header)), body));
}

function traces(groups, key) {
  const found = [];
  for (const { label, colour, curves } of groups) {
    const { band, lines = [] } = curves[key] ?? {};
    const line = (x, y, style) => ({
      x, y, name: escaped(label), mode: x.length > 1 ? "lines" : "markers",
      line: { color: colour, ...style }, marker: { color: colour }, hoverlabel: { namelength: 40 },
    });
    if (band?.length === 4) {
      const [x, , low, high] = band;
      found.unshift({
        x: [...x, ...x.toReversed()], y: [...high, ...low.toReversed()],
        fill: "toself", fillcolor: `${colour}26`, mode: "none", hoverinfo: "skip",
      });
    }
    if (band) found.push(line(band[0], band[1], { width: 2.2 }));
    for (const [x, y] of lines) found.push(line(x, y, { width: 1.3, dash: "dot" }));
  }
  return found;
}

function charts(wanted) {
  const style = getComputedStyle(document.body);
  const [soft, rule] = ["--soft", "--line"].map((name) => style.getPropertyValue(name));
  const holder = byId("charts");
  const signature = JSON.stringify(wanted.map((chart) => [chart.title, chart.wide]));
  if (holder.dataset.signature !== signature) {
    holder.querySelectorAll(".plot").forEach((plot) => Plotly.purge(plot));
    holder.replaceChildren(...wanted.map(({ title, wide }) => {
      const element = card(title, make("div", { className: "plot" }));
      element.classList.toggle("wide", wide);
      return element;
    }));
    holder.dataset.signature = signature;
  }
  return Promise.all(wanted.map((chart, i) => {
    const axis = { gridcolor: rule, zeroline: false, automargin: true };
    const target = { type: "line", xref: "paper", x0: 0, x1: 1, y0: chart.target, y1: chart.target };
    const log = chart.log ? { type: "log", dtick: 1 } : { type: "linear" };
    return Plotly.react(holder.children[i].lastChild, chart.traces, {
      margin: { l: 10, r: 6, t: 6, b: 38 }, showlegend: false, hovermode: "closest",
      paper_bgcolor: "rgba(0,0,0,0)", plot_bgcolor: "rgba(0,0,0,0)",
      font: { family: style.fontFamily, color: soft, size: 11 },
      xaxis: { ...axis, ...log, title: { text: chart.x, standoff: 6 } }, yaxis: axis,
      shapes: chart.target == null ? [] : [{ ...target, line: { color: soft, width: 1, dash: "dash" } }],
      uirevision: `${view.env} ${chart.x} ${chart.log}`,  // a zoom outlives a refresh
    }, { responsive: true, displayModeBar: false });
  }));
}

function envCharts(env) {
  const groups = env.groups.filter((group) => !view.hidden.has(group.label));
  const metrics = Object.keys(data.charts).filter((m) => env.groups.some((g) => g.curves[`${m} step`]));
  const ends = groups.map((g) => g.curves[`${metrics[0]} seconds`]?.band?.[0].at(-1)).filter(Boolean);
  const log = view.log ?? Math.max(...ends) > 4 * Math.min(...ends);
  const chart = (metric, axis, wide) => ({
    title: data.charts[metric] + (wide ? ` by ${axis === "step" ? "steps" : "time"}` : ""), wide, log,
    traces: traces(groups, `${metric} ${axis}`), x: env.fit && axis === "step" ? "rows seen" : AXES[axis],
    target: metric.endsWith("return") ? env.target : null,
  });
  byId("axes").replaceChildren(
    ...Object.keys(AXES).map((axis) => button([axis === "step" ? "Steps" : "Time"], view.axis === axis, () => { view.axis = axis; })),
    button(["Log scale"], log, () => { view.log = !log; }),
  );
  return metrics.flatMap((metric, i) => i ? [chart(metric, view.axis, false)] : Object.keys(AXES).map((axis) => chart(metric, axis, true)));
}

function overallCharts() {
  byId("axes").replaceChildren();
  const shares = Object.entries(data.profiles.shares).filter(([label]) => !view.hidden.has(label));
  const lines = shares.map(([label, y]) => ({
    x: data.profiles.thresholds, y, name: escaped(label), mode: "lines", line: { color: data.colours[label], shape: "hv" },
  }));
  return [{ title: "Share of runs above a normalised score", wide: true, x: "normalised score", traces: lines }];
}

function runsTable(env) {
  const metrics = new Set(env.runs.filter((run) => run.finished).map((run) => run.metric));
  const header = [env.fit ? "model" : "agent", "seed", "state", metrics.size === 1 ? [...metrics][0] : "score", "steps", "seconds", ...env.settings, "folder"];
  const state = (run) => (run.finished ? "finished" : "unfinished") + (run.symptoms.length ? " ⚠" : "");
  const rows = env.runs.filter((run) => !view.hidden.has(run.label)).map((run) => ({
    run, cells: [run.label, run.seed, state(run), run.score, run.steps, run.seconds, ...run.settings, run.path],
  }));
  if (view.sort) {
    const key = ({ cells }) => cells[header.indexOf(view.sort.name)] ?? "";
    const order = (a, b) => a !== "" && b !== "" && !isNaN(a - b) ? a - b : String(a).localeCompare(String(b), "en", { numeric: true });
    rows.sort((a, b) => view.sort.way * order(key(a), key(b)));
  }
  const element = table(header, rows.map(({ run, cells }) => cells.map((cell, i) => {
    if (i === 0) return [dot(data.colours[cell]), cell];
    if (i === 3 && metrics.size > 1 && run.finished) return [number(cell), make("small", {}, ` ${run.metric}`)];
    return i >= 3 && i <= 5 ? number(cell) : String(cell ?? "");
  })));
  element.id = "runs";
  element.querySelectorAll("th").forEach((th, i) => {
    const way = view.sort?.name === header[i] ? view.sort.way : 0;
    th.ariaSort = ["descending", "none", "ascending"][way + 1];
    th.onclick = () => { view.sort = { name: header[i], way: way === 1 ? -1 : 1 }; draw(); };
  });
  return card("Runs, with the settings that differ", element);
}

let gallery = {};
function media(env) {  // made again only when it changes, so that a refresh stops no video
  const files = env.runs.flatMap((run) => run.media.map((file) => ({ ...file, run })));
  const signature = JSON.stringify(files.map((file) => [file.run.path, file.name, file.src.length]));
  if (gallery.signature !== signature) {
    const figures = files.map(({ name, src, run }) => make("figure", {},
      /\.mp4$/i.test(name) ? make("video", { src, controls: true, loop: true, muted: true }) : make("img", { src, alt: name }),
      make("figcaption", {}, `${run.label}, seed ${run.seed}: ${name}`)));
    gallery = { signature, cards: figures.length ? [card("Videos and pictures", make("div", { className: "media" }, ...figures))] : [] };
  }
  return gallery.cards;
}

function statistics(name) {
  const verdicts = data.verdicts.filter((text) => text.startsWith(`${name}: `)).map((text) => make("p", {}, text));
  return data.tables.flatMap(([header, ...rows], i) => {
    const own = rows.filter((row) => row[0] === name);
    const used = header.map((_, k) => k > 0 && own.some((row) => row[k]));
    const kept = (row) => row.filter((_, k) => used[k]);
    const words = i ? [] : [...verdicts, make("small", {}, data.legend)];
    return own.length ? [card(i ? "Probability of improvement" : "Results", table(kept(header), own.map(kept)), ...words)] : [];
  });
}

async function draw() {
  const runs = data.envs.flatMap((env) => env.runs);
  const overall = data.tables[0]?.some((row) => row[0] === "overall");
  const names = [...data.envs.map((env) => env.name), ...(overall ? ["overall"] : [])];
  if (!names.includes(view.env)) view.env = names[0];
  const env = data.envs.find((one) => one.name === view.env);
  const going = runs.filter((run) => !run.finished).length;
  document.title = `${data.title} · Canter`;
  byId("title").textContent = data.title;
  byId("count").textContent = counted(runs.length, "run") + (going ? `, ${going} unfinished` : "");
  byId("tabs").replaceChildren(...names.map((name) => button([name], name === view.env, () => { view.env = name; })));

  const sick = (env?.runs ?? runs).filter((run) => run.symptoms.length);
  const open = byId("health").firstChild?.open ?? sick.length <= 3;
  byId("health").replaceChildren(...(sick.length ? [make("details", { open },
    make("summary", {}, `${counted(sick.length, "run")} ${sick.length === 1 ? "looks" : "look"} sick`),
    ...sick.map((run) => make("p", {}, make("b", {}, run.seed === null ? `${run.path}: ` : `${run.label}, seed ${run.seed}: `), run.symptoms.join(" "))))] : []));

  const groups = env?.groups ?? Object.keys(data.profiles.shares ?? {}).map((label) => ({ label }));
  byId("legend").replaceChildren(...groups.map(({ label, seeds }) => button(
    [dot(data.colours[label]), label, make("small", {}, seeds === undefined ? "" : ` ${counted(seeds, "seed")}`)],
    !view.hidden.has(label), () => view.hidden.delete(label) || view.hidden.add(label))));
  byId("caption").textContent = !names.length ? "No runs yet."
    : env ? "Lines are interquartile means over finished seeds, and bands their 10th to 90th percentile. Dotted lines are unfinished runs. Drag to zoom; double-click to go back."
    : "On Atari, 0 is random play and 1 is a human's score. Elsewhere, 0 is the return as training begins and 1 is the best run's score.";

  const notes = data.notes.length ? [card("Notes", ...data.notes.map((text) => make("p", { className: "soft" }, text)))] : [];
  const [below, kept, scrolled] = [byId("below"), env ? media(env) : [], byId("runs")];
  const place = [scrolled?.scrollLeft, scrolled?.scrollTop];
  [...below.children].filter((child) => !kept.includes(child)).forEach((child) => child.remove());
  below.prepend(...statistics(view.env), ...(env ? [runsTable(env)] : []));
  below.append(...kept.filter((child) => !child.isConnected), ...notes);
  byId("runs")?.scrollTo(...place);
  await charts(env ? envCharts(env) : overall ? overallCharts() : []);
  document.body.dataset.drawn = "true";
}

async function follow(latest) {
  try {
    const text = await (await fetch("data.json")).text();
    if (text !== latest) {
      data = JSON.parse(latest = text);
      await draw();
    }
  } catch {
    byId("count").textContent = "The dashboard has stopped";
    latest = null;
  }
  setTimeout(follow, 2000, latest);
}

if (data) draw(); else follow();
