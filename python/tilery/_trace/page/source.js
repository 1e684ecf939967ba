// The source, with what each line costs.

const TOKENS = new RegExp(
  [
    /(?<comment>#.*)/,
    /(?<literal>"[^"]*"|'[^']*'|\b\d[\d_.]*(?:e-?\d+)?\b|\b(?:True|False|None)\b)/,
    /(?<keyword>\b(?:def|for|in|if|elif|else|while|return|and|or|not|is|with|assert|pass)\b)/,
    /(?<language>\btl(?:\.\w+)+)/,
  ]
    .map((pattern) => pattern.source)
    .join("|"),
  "g",
);

/** Colours a function's lines, as lists of nodes. */
function highlighted(lines) {
  let isInText = false;
  return lines.map((line) => {
    const quotes = line.split('"""').length - 1,
      isText = isInText || quotes > 0;
    isInText = isInText !== (quotes % 2 === 1);
    if (isText) return [make("span.comment", {}, line)];
    const nodes = [];
    let end = 0;
    for (const match of line.matchAll(TOKENS)) {
      nodes.push(
        line.slice(end, match.index),
        make(`span.${Object.keys(match.groups).find((kind) => match.groups[kind])}`, {}, match[0]),
      );
      end = match.index + match[0].length;
    }
    return [...nodes, line.slice(end)];
  });
}

const lineKey = (functionNumber, line) => `${functionNumber}:${line}`;

/** By the first line of each statement, the accounts that it has or calls. */
function accountsByLine(recording) {
  const accounts = new Map();
  recording.accounts.forEach(({ frames }, account) => {
    for (const key of new Set(frames.map((frame) => lineKey(...frame)))) {
      if (!accounts.has(key)) accounts.set(key, []);
      accounts.get(key).push(account);
    }
  });
  return accounts;
}

function totalOf(tallies) {
  const [read, written, flops] = ["read", "written", "flops"].map((field) => sum(tallies.map((tally) => tally[field])));
  return { read, written, flops, bytes: read + written };
}

const intensityText = ({ flops, bytes }) => (bytes ? rounded(flops / bytes) : flops ? "∞" : "");

const FIGURES = [
  ["Bytes", "Read from and written to global memory. Lanes that are masked off do not count."],
  ["FLOPs", "Floating-point operations. A multiply-add is two."],
  ["FLOP/B", "Arithmetic intensity: FLOPs for each byte. The lower it is, the more a kernel waits for memory."],
];
const GPU_FIGURES = [
  ["Coal.", "Coalescing: the share of the bytes fetched from global memory that the warps asked for."],
  ["Confl.", "Bank conflicts over the grid: extra passes over the banks of shared memory."],
];

function figureCells(recording, tallies, accounts) {
  const total = totalOf(accounts.map((account) => tallies[account]));
  const cell = (text, isPoor) => make(`td.figure.${isPoor ? "poor" : ""}`, {}, text || "");
  const cells = [
    total.bytes && bytesText(total.bytes),
    total.flops && flopsText(total.flops),
    intensityText(total),
  ].map((text) => cell(text));
  if (!recording.gpu) return cells;
  const traffic = trafficAt(recording, accounts),
    isCopied = recording.gpu.copied.some((site) => accounts.includes(recording.accountOf[site]));
  return [
    ...cells,
    cell(traffic.requests ? percent(traffic.coalescing) : isCopied && "TMA", traffic.coalescing < POOR_COALESCING),
    cell(traffic.sharedRequests && (traffic.conflicts ? flopsText(traffic.conflicts) : "0"), traffic.conflicts),
  ];
}

function renderTotals(recording, tallies, isEstimate) {
  const total = totalOf(tallies),
    about = isEstimate ? "≈" : "",
    { gpu } = recording;
  const figure = (text, label) => make("div", {}, make("b", {}, text), make("span.hint", {}, label));
  fill(
    byId("totals"),
    figure(about + bytesText(total.read), "read"),
    figure(about + bytesText(total.written), "written"),
    figure(about + flopsText(total.flops), "FLOPs"),
    figure(about + (intensityText(total) || "0"), "FLOPs per byte"),
    gpu && [
      figure(grouped(gpu.threads), `threads on ${gpu.target}`),
      figure(bytesText(gpu.sharedBytes), "shared memory"),
    ],
  );
}

/** For a program; `markSource` then follows its steps. */
function renderSource(state) {
  const { recording, steps } = state,
    isGrid = state.scope === "grid";
  const tallies = recording.talliesOf(isGrid ? null : state.program),
    accounts = accountsByLine(recording);
  const reached = new Set(
    steps.flatMap((step) => recording.accounts[step.account].frames.map((frame) => lineKey(...frame))),
  );
  const statementAt = new Map(
    recording.accounts
      .flatMap(({ frames }) => frames)
      .flatMap(([number, first, last]) =>
        range(last - first + 1, first).map((line) => [lineKey(number, line), lineKey(number, first)]),
      ),
  );
  const figures = [...FIGURES, ...(recording.gpu ? GPU_FIGURES : [])];
  const rows = recording.functions.map(({ name, file, first, lines }, number) => [
    number > 0 &&
      make(
        "tr",
        {},
        make("th.function", { colSpan: 2 + figures.length, title: file }, `${name}, in ${baseName(file)}`),
      ),
    ...highlighted(lines).map((nodes, index) => {
      const key = lineKey(number, first + index),
        statement = statementAt.get(key),
        isReached = reached.has(statement);
      // A long line wraps to a little more than its own indentation.
      const hang = `${lines[index].search(/\S|$/) + 2}ch`;
      const cells = figureCells(recording, tallies, accounts.get(key) ?? []),
        hasFigures = cells.some((cell) => cell.textContent);
      return make(
        `tr.${isReached ? "reached" : statement ? "unreached" : ""}`,
        { statement, onclick: () => isReached && state.visit(statement) },
        make("td.number", {}, String(first + index)),
        make(
          "td.code",
          { colSpan: hasFigures ? 1 : 1 + cells.length, style: { paddingLeft: hang, textIndent: `-${hang}` } },
          nodes,
        ),
        hasFigures && cells,
      );
    }),
  ]);
  const { file } = recording.functions[0],
    [caller, line] = recording.launchedAt;
  const origin = make(
    "th.function",
    { colSpan: 2, title: `${file}, launched at ${caller}:${line}`, style: { paddingTop: 0 } },
    baseName(file),
  );
  const heading = make(
    "thead",
    {},
    make(
      "tr",
      {},
      origin,
      figures.map(([label, title]) => make("th", { title }, label)),
    ),
  );
  fill(byId("source"), make("table", {}, heading, make("tbody", {}, rows)));
  fill(
    byId("scope"),
    makeSwitch({ program: "This program", grid: "Whole grid" }, state.scope, (scope) => state.change({ scope })),
  );
  renderTotals(
    recording,
    tallies,
    isGrid && !recording.fault && (recording.isCut || recording.started < recording.programCount),
  );
}

/** Scrolls a box, and nothing around it, so that an element is in view. */
function reveal(box, element) {
  const top = element.getBoundingClientRect().top - box.getBoundingClientRect().top;
  if (top < 24 || top > box.clientHeight - 40) box.scrollTop += top - box.clientHeight / 3;
}

function markSource({ recording, steps, step }) {
  const [current, ...callers] = recording.accounts[steps[step].account].frames.map((frame) => lineKey(...frame));
  for (const row of byId("source").querySelectorAll("tbody tr")) {
    row.classList.toggle("current", row.statement === current);
    row.classList.toggle("calling", callers.includes(row.statement));
  }
  reveal(byId("source"), byId("source").querySelector(".current"));
}
