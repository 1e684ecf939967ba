// Each array twice: what this program has touched, and what the whole grid did.

const CHART_HEIGHT = 168,
  LARGEST_CELL = 14,
  FADED = 0.5,
  FAINT = 0.76;

/** What a cell stands for. Its rows and columns are those of the array with its leading axes run together. */
function cellText(array, cell) {
  const [row, column] = [
    Math.floor(cell / array.width) * 2 ** array.rowShift,
    (cell % array.width) * 2 ** array.columnShift,
  ];
  const name = (place) => `${array.name}[${unravel(place, array.shape.length ? array.shape : [1]).join(", ")}]`;
  const first = row * array.columns + column,
    count = product(array.shape);
  if (first >= count) return `${name(first)}, past the end`;
  const last =
    (row + 2 ** array.rowShift - 1) * array.columns + Math.min(column + 2 ** array.columnShift, array.columns) - 1;
  return last > first ? `${name(first)} to ${name(Math.min(last, count - 1))}` : name(first);
}

function isPastEnd(array, cell) {
  if (array.end === undefined) {
    const count = product(array.shape),
      [rows, rest] = [Math.floor(count / array.columns), count % array.columns];
    const height = 2 ** array.rowShift,
      lastCells = rows % height ? array.width : Math.ceil(rest / 2 ** array.columnShift);
    array.end = Math.floor(rows / height) * array.width + lastCells;
  }
  return cell >= array.end;
}

/** The rows that hold elements, and those past the end that a lane pointed at. */
function rowsInUse(array, marks) {
  const last = marks.findLastIndex((mark, cell) => mark || !isPastEnd(array, cell));
  return Math.max(Math.floor(last / array.width) + 1, 1);
}

function touchedText(array, marks) {
  const counts = [Mark.READ, Mark.WRITTEN].map(
    (mark) => marks.filter((m, cell) => m & mark && !isPastEnd(array, cell)).length,
  );
  const cells = marks.filter((_, cell) => !isPastEnd(array, cell)).length;
  const amount = (count) => (array.rowShift || array.columnShift ? `≈${percent(count / cells)}` : grouped(count));
  return (
    ["read", "written"].flatMap((word, i) => (counts[i] ? `${amount(counts[i])} ${word}` : [])).join(", ") ||
    "untouched"
  );
}

function tensorCard(state, number, room) {
  const { recording, program, steps } = state,
    array = recording.arrays[number];
  const all = recording.piece(array.marks, Uint8Array),
    rows = rowsInUse(array, all);
  const [sharers, owners] = [array.sharers, array.owners].map((piece) => recording.piece(piece, Uint32Array));
  const touchedIn = (someSteps) => {
    const touches = someSteps.flatMap((step) => step.sights.flatMap((sight) => sight.cells));
    const pieces = new Set(touches.filter((touch) => touch.array === number).map((touch) => touch.piece));
    return [...pieces].reduce((marks, piece) => recording.addRuns(marks, piece), new Uint8Array(all.length));
  };
  const ever = recording.addRuns(new Uint8Array(all.length), recording.piece(program.cells, Uint32Array)[number]);
  const now = touchedIn([steps[state.step]]),
    before = touchedIn(steps.slice(0, state.step));
  const ground = (cell) => (isPastEnd(array, cell) ? Colour.blank : Colour.untouched);

  // Two arrays share a row of the page, unless they are flat enough to have one each.
  const width = Math.floor(
    room < 480 || (array.width >= 3 * rows && recording.arrays.length <= 4) ? (room - 10) / 2 : (room - 40) / 4,
  );
  const fit = (space, count) => cellSide(space, count, LARGEST_CELL);
  const across = fit(width, array.width),
    down = Math.min(across, fit(CHART_HEIGHT, rows));
  const chart = (caption, marks, colourAt, describe) => {
    const canvas = paintCells(
      array.width,
      rows,
      Math.min(across, Math.max(down, fit(64, array.width))),
      down,
      colourAt,
    );
    canvas.cellUnder = (event) => {
      const [row, column] = cellUnder(event, canvas, array.width, rows);
      return row * array.width + column;
    };
    attachTip(canvas, (event) => `${cellText(array, canvas.cellUnder(event))}\n${describe(canvas.cellUnder(event))}`);
    const lines = [make("b", {}, caption), make("br"), touchedText(array, marks)];
    return make("figure", {}, canvas, make("figcaption", { style: { maxWidth: `${width}px` } }, lines));
  };

  const own = chart(
    "This program",
    ever,
    (cell) => {
      const marks = now[cell] || before[cell] || ever[cell];
      return marks ? mix(markColour(marks), Colour.blank, now[cell] ? 0 : before[cell] ? FADED : FAINT) : ground(cell);
    },
    (cell) =>
      now[cell]
        ? `${markText(now[cell])} at this step`
        : before[cell]
          ? `${markText(before[cell])} earlier`
          : markText(ever[cell]) + (ever[cell] ? " later" : ""),
  );

  // Neighbouring programs get different shades, so that the way they divide the array shows.
  const hasIds = recording.programCount <= 2 ** 32,
    ownerOf = (cell) => recording.idAt(owners[cell]);
  const followed = (cell) => (hasIds && sharers[cell] ? recording.programNumber(ownerOf(cell)) : -1);
  const grid = chart(
    recording.started < recording.programCount ? "Programs that ran" : "Whole grid",
    all,
    (cell) =>
      all[cell]
        ? mix(markColour(all[cell]), Colour.blank, sharers[cell] && sum(ownerOf(cell)) % 2 ? 0.4 : 0.08)
        : ground(cell),
    (cell) => {
      const owner = hasIds ? `program ${recording.idText(ownerOf(cell))}` : "one program";
      const by =
        sharers[cell] > 1
          ? ` by ${counted(sharers[cell], "program")}, last by ${owner}`
          : sharers[cell]
            ? ` by ${owner}`
            : "";
      return (
        markText(all[cell] & ~Mark.MASKED || all[cell]) +
        by +
        (followed(cell) >= 0 ? "\nClick to go to that program" : "")
      );
    },
  );
  grid.firstChild.onclick = (event) => {
    const chosen = followed(event.target.cellUnder(event));
    if (chosen >= 0) state.chooseProgram(chosen);
  };

  const bin = 2 ** (array.rowShift + array.columnShift);
  return make(
    "div.card",
    {},
    make(
      "div.name",
      {},
      make("code", {}, array.name),
      make("span.type", {}, typeText({ element: array.dtype, shape: array.shape })),
    ),
    make("div.pair", {}, own, grid),
    bin > 1 && hint(`A cell is ${grouped(bin)} elements.`),
    array.elsewhere > 0 && hint(`${counted(array.elsewhere, "lane")} pointed outside it.`),
  );
}

function renderTensors(state) {
  const { recording } = state,
    room = byId("tensors").clientWidth;
  const key = (marks) =>
    make(
      "span",
      {},
      make("span.swatch", { style: { background: css(markColour(marks)) } }),
      markText(marks).replace(",", " and"),
    );
  const used = new Set(recording.arrays.flatMap((array) => [...new Set(recording.piece(array.marks, Uint8Array))]));
  const both = Mark.READ | Mark.WRITTEN,
    has = (marks) => [...used].some((m) => (m & marks) === marks);
  fill(
    byId("legend"),
    [Mark.READ, Mark.WRITTEN, has(both) && both, Mark.MASKED, has(Mark.STRAY) && Mark.STRAY].filter(Boolean).map(key),
  );
  fill(
    byId("tensors"),
    recording.arrays.map((_, number) => tensorCard(state, number, room)),
    hint(
      recording.arrays.length
        ? "In this program, a strong colour is this step, a pale one is earlier, and the palest is still to come. In the grid, shades tell programs apart."
        : "This kernel has no arrays.",
    ),
  );
}
