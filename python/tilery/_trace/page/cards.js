// What a step made, and the variables: a chip for a scalar, and a card or a thumbnail for a tile.

const ACCESS_NAMES = { [Mark.READ]: "load", [Mark.WRITTEN]: "store", [Mark.READ | Mark.WRITTEN]: "atomic" };

function elementName(element) {
  const names = { i1: "bool", u1: "bool", ptr: "pointer", bf16: "bfloat16" },
    kinds = { i: "int", u: "uint", f: "float" };
  return names[element] ?? element.replace(/^([iuf])p?(?=\d+$)/, (_, kind) => kinds[kind]);
}

const typeText = ({ element, shape }) => elementName(element) + (shape.length ? `[${shape.join(", ")}]` : "");

/** How the lanes of a type read, briefly and in full. */
function spelling(recording, element, array) {
  if (element === "ptr") {
    const name = recording.arrays[array]?.name;
    if (!name) return Array(2).fill((lane) => `0x${BigInt.asUintN(64, lane).toString(16)}`);
    return [String, (lane) => `${name} ${lane < 0 ? `- ${-lane}` : `+ ${lane}`}`];
  }
  if (/^[iu]1$/.test(element)) return [(lane) => (lane ? "T" : "F"), (lane) => (lane ? "True" : "False")];
  return /^[iu]/.test(element) ? [String, String] : [briefFloat, (lane) => exactFloat(lane, element === "f64")];
}

/** Of a sight's "value" or its "offsets". Null if that was not recorded. */
function valuePainter(recording, sight, part) {
  const { piece, array } = sight[part] ?? {},
    element = part === "offsets" ? "ptr" : sight.site.element;
  if (!piece) return null;
  const count = keptLanes(sight.site).length,
    lanes = recording.lanes(piece, element, count);
  const marks = sight.marks ? recording.lanes(sight.marks, "u8", count) : [];
  const [brief, full] = spelling(recording, element, array),
    isBoolean = /^[iu]1$/.test(element);
  const isIdle = (place) => Boolean(marks[place] & (Mark.MASKED | Mark.STRAY));
  const scale = scaleFor(lanes.filter((_, place) => !isIdle(place)));
  const colourOf = isBoolean ? (lane) => (lane ? Colour.true : Colour.untouched) : scale.colour;
  const address = part === "value" && sight.offsets && valuePainter(recording, { ...sight, marks: 0 }, "offsets");
  return {
    full: (place) => full(lanes[place]),
    text: (place) => brief(lanes[place]),
    colour: (place) => (isIdle(place) ? markColour(marks[place]) : colourOf(lanes[place])),
    isMasked: (place) => marks[place] === Mark.MASKED,
    isNotable: (place) => marks[place] === Mark.STRAY,
    describe: (place) =>
      [`= ${full(lanes[place])}`, address && `at ${address.full(place)}`, marks[place] && markText(marks[place])]
        .filter(Boolean)
        .join("\n"),
    scale: !isBoolean && scale.low < scale.high && { ...scale, texts: [brief(scale.low), brief(scale.high)] },
    caption: element === "ptr" && array >= 0 ? `Offsets, in elements, from ${recording.arrays[array].name}.` : "",
  };
}

/** A load that faults has no values. */
const plainPainter = (recording, sight) =>
  valuePainter(recording, sight, "value") ?? valuePainter(recording, sight, "offsets");

function scaleKey({ low, high, colour, texts }) {
  const stops = range(9).map((i) => css(colour(Number(low) + ((Number(high) - Number(low)) * i) / 8)));
  return make(
    "span.scale",
    {},
    texts[0],
    make("span.ramp", { style: { background: `linear-gradient(90deg, ${stops})` } }),
    texts[1],
  );
}

function accessFacts(recording, sight) {
  const lanes = product(sight.site.shape),
    masked = lanes - sight.live;
  const touched = sight.cells.length > 1 ? sight.cells : [sight.offsets];
  const names = touched.flatMap((touch) => recording.arrays[touch?.array]?.name ?? []).join(" and ");
  const verb = { load: "read from", store: "written to", atomic: "updated in" }[ACCESS_NAMES[sight.site.marks]];
  return [
    make(
      "p.facts",
      {},
      `${counted(sight.live - sight.strays, "element")} ${sight.strays ? "inside" : verb} `,
      names ? make("code", {}, names) : "memory",
      masked > 0 && `, ${grouped(masked)} masked off`,
      sight.strays > 0 && [", ", make("b.poor", {}, `${grouped(sight.strays)} out of bounds`)],
    ),
    recording.gpu && coalescingFacts(recording.gpu, sight.number),
  ];
}

/** The painters for a view of a sight, and why they are not those that were asked for. */
function paintersFor(recording, sight, view) {
  const layouts = recording.gpu?.layouts[sight.number];
  if (view === "threads" && layouts) return [layouts.map((layout) => layoutPainter(recording.gpu, layout, sight.site))];
  const painter = (view === "offsets" && valuePainter(recording, sight, "offsets")) || plainPainter(recording, sight);
  if (!painter) return [[], "Its values were left out, to keep the page small."];
  return [
    [painter],
    view === "threads" &&
      "These are its values. The compiled kernel never holds this tile: it is folded into other work.",
  ];
}

function tileCard(recording, sight, name, view, width) {
  const { site } = sight,
    [painters, excuse] = paintersFor(recording, sight, view);
  const recorded = keptLanes(site).length,
    lanes = product(site.shape);
  return make(
    "div.card",
    {},
    make(
      "div.name",
      {},
      site.marks > 0 &&
        make("span.badge", { style: { background: css(markColour(site.marks)) } }, ACCESS_NAMES[site.marks]),
      make("code", {}, name),
      make("span.type", {}, typeText(site)),
      painters[0]?.scale && scaleKey(painters[0].scale),
    ),
    site.marks > 0 && accessFacts(recording, sight),
    painters.length > 1 && make("p.facts", {}, `The compiled kernel has it in ${painters.length} layouts.`),
    painters.map((painter) => [heatmap(site, painter, width), painter.caption && hint(painter.caption)]),
    recorded < lanes && hint(`Sampled: ${grouped(recorded)} of its ${grouped(lanes)} elements, evenly spaced.`),
    excuse && hint(excuse),
  );
}

const chip = (name, text, isFresh) =>
  make(`code.chip.${isFresh ? "fresh" : ""}`, {}, `${name} = `, make("b", {}, text));

function scalarChip(recording, sight, isFresh) {
  return chip(sight.site.label, valuePainter(recording, sight, "value")?.full(0) ?? "(left out)", isFresh);
}

/** Thumbnails, and under them the cards of those whose labels are in `opened`. */
function gallery(state, sights, opened, width, isFresh = () => false) {
  const { recording } = state;
  const thumbnail = (sight) => {
    const { label } = sight.site,
      pictures = (sight.pictures ??= {});
    if (!(state.view in pictures)) {
      const [painter] = paintersFor(recording, sight, state.view)[0];
      pictures[state.view] = painter && thumbnailPicture(sight.site, painter);
    }
    const onclick = () => {
      if (!opened.delete(label)) opened.add(label);
      state.change({});
    };
    return make(
      `button.thumbnail.${isFresh(sight) ? "fresh" : ""}`,
      { pressed: opened.has(label), onclick },
      pictures[state.view],
      make("span", {}, make("code", {}, label), make("span.type", {}, typeText(sight.site))),
    );
  };
  return [
    make("div.chips", {}, sights.map(thumbnail)),
    ...sights
      .filter(({ site }) => opened.has(site.label))
      .map((sight) => tileCard(recording, sight, sight.site.label, state.view, width)),
  ];
}

const isTile = ({ site }) => site.shape.length > 0;
const MOST_CARDS = 12,
  MOST_THUMBNAILS = 60;

function leftOutNote(count, where) {
  const reason =
    "to keep the page small. Memory and the counts include them; a variable shows its last recorded value.";
  return count > 0 && make("p.note", {}, make("b", {}, `${counted(count, "step")} ${where} left out, `), reason);
}

function renderStep(state) {
  const { recording, program, steps } = state,
    step = steps[state.step],
    width = byId("cards").clientWidth;
  const [functionNumber, line] = recording.accounts[step.account].frames[0];
  byId("where").textContent =
    `Line ${line} of ${recording.functions[functionNumber].name}, in program ${recording.idText(program.id)}`;
  const views = { values: "Values", offsets: "Addresses", ...(recording.gpu && { threads: "Threads" }) };
  fill(
    byId("views"),
    makeSwitch(views, state.view, (view) => state.change({ view })),
  );

  // A variable that a load assigns shares the load's card.
  const accesses = step.sights.filter(({ site }) => site.marks),
    variables = step.sights.filter(({ site }) => site.isVariable);
  const nameOf = (access) =>
    variables.find(({ site }) => site.source === access.number && access.site.marks === Mark.READ)?.site.label;
  const assigned = variables.filter(
    ({ site }) => !accesses.some((access) => nameOf(access) === site.label && access.number === site.source),
  );
  const isStored = ({ number }) => accesses.some(({ site }) => site.marks === Mark.WRITTEN && site.source === number);
  const parts = step.sights.filter((sight) => !sight.site.marks && !sight.site.isVariable && !isStored(sight));
  const shown = [...accesses, ...assigned.filter(isTile)],
    isLast = state.step === steps.length - 1;
  if (!shown.length && !assigned.length && parts.some(isTile))
    shown.push(...parts.splice(parts.findLastIndex(isTile), 1));
  const hasFailed = isLast && String(program.id) === String(recording.faulty);
  fill(
    byId("cards"),
    leftOutNote(step.leftOut, "before this one"),
    hasFailed && make("p.note.error", {}, make("b", {}, "The program failed here: "), recording.fault),
    state.step === 0 &&
      line === recording.functions[0].first &&
      hint("The program starts with these arguments. Each step runs one line, and shows what that line made."),
    make(
      "div.chips",
      {},
      assigned.filter((sight) => !isTile(sight)).map((sight) => scalarChip(recording, sight, true)),
    ),
    shown
      .slice(0, MOST_CARDS)
      .map((sight) =>
        tileCard(recording, sight, (sight.site.marks && nameOf(sight)) || sight.site.label, state.view, width),
      ),
    shown.length > MOST_CARDS &&
      hint(`${counted(shown.length - MOST_CARDS, "more tile is", "more tiles are")} not drawn.`),
    recording.gpu && bankFacts(trafficAt(recording, [step.account])),
    parts.length > 0 && [
      make("h3", {}, "Computed on the way"),
      make(
        "div.chips",
        {},
        parts.filter((sight) => !isTile(sight)).map((sight) => scalarChip(recording, sight)),
      ),
      gallery(state, parts.filter(isTile).slice(0, MOST_THUMBNAILS), state.openedParts, width),
    ],
    !step.sights.length && hint("This step has no value to show."),
    isLast && leftOutNote(program.leftOutAtEnd, "after this one"),
    isLast && !program.hasEnded && !hasFailed && make("p.note", {}, "The recording stopped before this program ended."),
  );
}

/** A parameter that still points at the start of its array, which "Memory" has. */
const isPlainArray = (recording, { site, value }) =>
  site.source < 0 && recording.arrays[value.array]?.name === site.label;

function renderVariables(state) {
  const { recording, steps } = state,
    variables = recording.variablesAt(steps, state.step);
  const fresh = new Set(variables.filter(({ number }) => number === state.step).map(({ sight }) => sight));
  const sights = variables.map(({ sight }) => sight),
    isInKernel = recording.accounts[steps[state.step].account].frames.length === 1;
  fill(
    byId("variables"),
    make(
      "div.chips",
      {},
      isInKernel && recording.constants.map(([name, text]) => chip(name, text)),
      sights
        .filter((sight) => !isTile(sight) && !isPlainArray(recording, sight))
        .map((sight) => scalarChip(recording, sight, fresh.has(sight))),
    ),
    gallery(state, sights.filter(isTile), state.openedVariables, byId("variables").clientWidth, (sight) =>
      fresh.has(sight),
    ),
  );
}
