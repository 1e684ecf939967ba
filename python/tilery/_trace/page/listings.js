// What the compilers made of the current line.

function renderListing(state) {
  const { recording } = state,
    { frames } = recording.accounts[state.steps[state.step].account];
  const names = Object.fromEntries(recording.listings.map(({ name }) => [name, name]));
  const listing = recording.listings.find(({ name }) => name === state.stage) ?? recording.listings[0];
  fill(
    byId("stages"),
    recording.listings.length > 1
      ? makeSwitch(names, listing.name, (stage) => state.change({ stage }))
      : make("span.hint", {}, listing.name),
    makeSwitch({ line: "This line", all: "All" }, state.extent, (extent) => state.change({ extent })),
  );

  const accounts = new Set(accountsByLine(recording).get(lineKey(...frames[0])));
  const isOwn = ([site]) => accounts.has(recording.accountOf[site]);
  const own = listing.lines.filter(isOwn).map(([, text]) => text);
  const margin = Math.min(...own.map((text) => text.search(/\S|$/)));
  const text = make(
    "pre",
    {},
    state.extent === "all"
      ? listing.lines.map((line) => (isOwn(line) ? make("mark", {}, line[1]) : `${line[1]}\n`))
      : own.map((line) => line.slice(margin)).join("\n"),
  );
  fill(
    byId("listing"),
    text,
    !own.length &&
      hint(`No ${listing.name} is this line's own: the compiler needs none, or has merged it with another's.`),
    listing.length > listing.lines.length &&
      hint(`The page has the first ${grouped(listing.lines.length)} of ${grouped(listing.length)} lines.`),
    !recording.gpu &&
      !recording.gpuProblem &&
      hint("With a target, such as --target sm_90, a trace also has threads, coalescing, bank conflicts and PTX."),
  );
  if (text.firstElementChild) reveal(text, text.firstElementChild);
}
