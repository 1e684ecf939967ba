// What is being looked at, and the controls that change it. The address's fragment holds it, so a view can be linked.

const index = JSON.parse(byId("index").textContent);
const LINKED = ["launch", "programNumber", "step", "view", "scope", "stage", "extent"];

const state = {
  launch: 0,
  programNumber: 0,
  step: 0,
  view: "values",
  scope: "program",
  stage: "",
  extent: "line",
  openedParts: new Set(),
  openedVariables: new Set(),
  recording: null,

  get program() {
    return this.recording.programs[this.programNumber];
  },

  get steps() {
    return this.recording.stepsOf(this.program);
  },

  change(changes) {
    Object.assign(this, changes);
    if (byId("stepper").hidden) return;
    this.programNumber = clamp(this.programNumber, 0, this.recording.programs.length - 1);
    this.step = clamp(this.step, 0, this.steps.length - 1);
    byId("tip").hidden = true;
    byId("program").value = this.programNumber;
    document.querySelector("main").hidden = !this.steps.length;
    renderPosition();
    if (!this.steps.length) return;
    if ("programNumber" in changes || "scope" in changes) renderSource(this);
    for (const render of [markSource, renderStep, renderTensors, renderVariables, renderListing]) render(this);
    if (window === window.top)
      history.replaceState(null, "", `#${new URLSearchParams(LINKED.map((key) => [key, this[key]]))}`);
  },

  /** Keeps to the same run of the same statement, where the other program has one. */
  chooseProgram(programNumber) {
    const account = this.steps[this.step]?.account;
    const runsOf = (steps) => range(steps.length).filter((step) => steps[step].account === account);
    const run = runsOf(this.steps).indexOf(this.step),
      runs = runsOf(this.recording.stepsOf(this.recording.programs[programNumber]));
    this.change({ programNumber, step: runs[run] ?? runs.at(-1) ?? this.step });
  },

  /** Goes to a statement's next run, or else its first. A line that only calls is in its callee's steps. */
  visit(statement) {
    const framesAt = (step) =>
      this.recording.accounts[this.steps[step].account].frames.map((frame) => lineKey(...frame));
    const order = range(this.steps.length, this.step + 1).map((step) => step % this.steps.length);
    this.change({
      step:
        order.find((step) => framesAt(step)[0] === statement) ??
        order.find((step) => framesAt(step).includes(statement)),
    });
  },
};

function renderPosition() {
  const count = state.steps.length;
  Object.assign(byId("step"), { max: count - 1, value: state.step });
  const leftOut = sum(state.steps.map((step) => step.leftOut)) + (state.program.leftOutAtEnd ?? 0);
  const position = count ? `Step ${grouped(state.step + 1)} of ${grouped(count)}` : "No steps";
  byId("position").textContent = leftOut ? `${position}; ${grouped(leftOut)} more left out` : position;
  byId("back").disabled = state.step === 0;
  byId("next").disabled = state.step >= count - 1;
}

function samplingNote({ programs, programCount, started, isCut, fault }) {
  const ran = started < programCount && `${grouped(started)} of its ${grouped(programCount)} programs ran`;
  if (isCut)
    return `The recording reached its limit on work, and stopped${ran ? ` when ${ran}` : ""}. Memory and the counts are incomplete.`;
  if (fault) return ran && `${ran} before the recording met the fault.`;
  const steppable = `You can step through ${programs.length}; ask for others with --programs.`;
  if (ran)
    return `${ran}, spread over the grid. Memory shows only those, and the grid's counts are estimates. ${steppable}`;
  return (
    programs.length < programCount && `All ${grouped(programCount)} programs are counted and charted. ${steppable}`
  );
}

function simulationNote({ fault }) {
  const reason = fault ? `The simulator reported: ${fault}.` : "It reached its limit on time.";
  return `${reason} Coalescing and bank conflicts are those of the start of the launch.`;
}

function goToFault() {
  state.change({ programNumber: state.recording.programNumber(state.recording.faulty), step: Infinity });
}

function renderNotes(recording) {
  const note = (kind, lead, text, ...rest) => text && make(`p.note.${kind}`, {}, make("b", {}, `${lead} `), text, rest);
  const failure = recording.error ?? recording.fault,
    canShow = recording.faulty && recording.programNumber(recording.faulty) >= 0;
  const leftOut = index.leftOut.map(([name, count]) => `${counted(count, "launch", "launches")} of ${name}`).join(", ");
  fill(
    byId("notes"),
    note(
      "error",
      recording.error ? "This launch failed:" : "The recording failed:",
      canShow ? recording.fault : failure,
      canShow && make("button", { onclick: goToFault }, "Go to the fault"),
    ),
    note("", "This launch was not recorded:", recording.problem),
    recording.programs &&
      note("", recording.fault ? "Incomplete." : "This launch is sampled.", samplingNote(recording)),
    note("", "There is no view of the GPU:", recording.gpuProblem),
    recording.gpu?.hasFinished === false && note("", "The simulation is partial.", simulationNote(recording.gpu)),
    note("", "Not on this page:", leftOut && `${leftOut}.`),
  );
}

async function openLaunch(launch, changes = {}) {
  byId("launch").value = state.launch = launch;
  const recording = await Recording.open(document.querySelectorAll(".recording")[launch].textContent);
  if (state.launch !== launch) return;
  state.recording = recording;
  renderNotes(recording);
  const programs = recording.programs ?? [],
    isEmpty = !programs.length;
  fill(
    byId("program"),
    programs.map(({ id }, value) => make("option", { value }, recording.idText(id))),
  );
  for (const part of [byId("stepper"), byId("program").parentElement, document.querySelector("main")])
    part.hidden = isEmpty;
  const view = changes.view ?? state.view;
  state.change({ programNumber: 0, step: 0, ...changes, view: view === "threads" && !recording.gpu ? "values" : view });
  if (!("step" in changes) && recording.faulty && recording.programNumber(recording.faulty) >= 0) goToFault();
  document.body.dataset.launch = launch;
}

function linkedState() {
  const given = [...new URLSearchParams(location.hash.slice(1))].filter(([key]) => LINKED.includes(key));
  return Object.fromEntries(
    given.map(([key, text]) => [key, typeof state[key] === "number" ? parseInt(text, 10) || 0 : text]),
  );
}

function onKey(event) {
  if (event.altKey || event.ctrlKey || event.metaKey || !state.recording || byId("stepper").hidden) return;
  const step = { ArrowLeft: state.step - 1, ArrowRight: state.step + 1, Home: 0, End: Infinity }[event.key];
  const programNumber = state.programNumber + { "[": -1, "]": 1 }[event.key];
  if (step !== undefined) state.change({ step });
  else if (state.recording.programs[programNumber]) state.chooseProgram(programNumber);
  else return;
  event.preventDefault();
}

function refuse(text) {
  fill(byId("notes"), make("p.note", {}, text));
  for (const control of document.querySelectorAll("header > :not(h1)")) control.hidden = true;
}

function start() {
  byId("title").textContent = index.title ?? "";
  document.title = `${index.title ?? index.launches[0]?.label ?? "Empty"} · Tilery trace`;
  if (index.version !== FORMAT_VERSION)
    return refuse(`This trace has version ${index.version}, and this page reads ${FORMAT_VERSION}.`);
  if (!index.launches.length) return refuse("No launch was recorded.");
  fill(
    byId("launch"),
    index.launches.map(({ number, label }, value) => make("option", { value }, `${number}. ${label}`)),
  );
  byId("launch").onchange = ({ target }) => openLaunch(Number(target.value));
  byId("program").onchange = ({ target }) => state.chooseProgram(Number(target.value));
  byId("step").oninput = ({ target }) => state.change({ step: Number(target.value) });
  byId("back").onclick = () => state.change({ step: state.step - 1 });
  byId("next").onclick = () => state.change({ step: state.step + 1 });
  addEventListener("keydown", onKey);
  addEventListener("resize", () => state.recording && state.change({}));
  const { launch = 0, ...rest } = linkedState();
  return openLaunch(clamp(launch, 0, index.launches.length - 1), rest);
}

start();
