// Generated from protocol.py. Edit that, and run `make frontend`.

/** One compile. `seconds` has its tracing and lowering too. */
export interface Entry {
  number: number;
  name: string;
  line: string;
  seconds: number;
  traceSeconds: number;
  state: string;
  changes: string;
  cures: Array<string>;
  hasFailed: boolean;
  canOpen: boolean;
}

/** The compiles of one function, or those of all eager ops. It has the first few and the last, of `count`. */
export interface Group {
  name: string;
  line: string;
  count: number;
  seconds: number;
  traceSeconds: number;
  lostSeconds: number;
  remark: string;
  cures: Array<string>;
  isEager: boolean;
  entries: Array<Entry>;
}

export interface Listing {
  summary: string;
  groups: Array<Group>;
  notes: Array<string>;
  hint: string;
  isByTime: boolean;
}

export type Overrides = Record<string, string | null>;

export type Span = [number, number];

/** It is in the front row in the stages `in_front`. */
export interface Control {
  name: string;
  choices: Array<string>;
  help: string;
  needsEnzyme: boolean;
  inFront: Array<string>;
}

export interface PanelTab {
  name: string;
  view: string;
  button: string;
  figure: string;
}

/** `output` is the variable that the cell stores its run in, if any, and `stage` the one that its magic opens at. `code` is what follows the options in the cell: a space and a call, or a new line and the cell's body. */
export interface About {
  output: string;
  code: string;
  stage: string;
  controls: Array<Control>;
  panels: Array<PanelTab>;
  noEnzyme: string;
  isReadOnly: boolean;
  isComparison: boolean;
  panel: string;
}

/** `callers` are the calls in the user's code that led there, innermost first. `file` is a key, and no path. */
export interface Source {
  file: string;
  line: number;
  column: number;
  endLine: number;
  endColumn: number;
  place: string;
  text: string;
  callers: Array<Source>;
}

export interface File {
  label: string;
  lines: Record<number, string>;
}

export interface OpHelp {
  name: string;
  help: string;
}

/** For each line, `operands` says how many lines back each thing that it reads is defined. `origins` has indices into `sources`, and `kinds` an index into `ops`, or -1. A kernel's code opens at `start`, and if it has loops, `depths` says how many each line is in. */
export interface Doc {
  name: string;
  language: string;
  lines: Array<string>;
  tables: Array<[number, number]>;
  operands: Array<Array<number>>;
  origins: Array<Array<number>>;
  kinds: Array<number>;
  sources: Array<Source>;
  ops: Array<OpHelp>;
  files: Record<string, File>;
  depths: Array<number>;
  start: number;
}

export interface GetDoc {
  kind: "GetDoc";
  name: string;
}

export interface Counts {
  added: number;
  removed: number;
  modified: number;
  moved: number;
}

export interface GetCounts {
  kind: "GetCounts";
  before: string;
  after: string;
}

/** `kinds` has one of " +-~<>" for each row. `moves` pairs a moved op's line before with its line after. Texts in two languages only stand side by side, and every row is "|". */
export interface Diff {
  before: string;
  after: string;
  counts: Counts;
  moves: Array<[number, number]>;
  kinds: string;
  left: Array<number>;
  right: Array<number>;
  marks: Record<number, [Array<[number, number]>, Array<[number, number]>]>;
}

export interface GetDiff {
  kind: "GetDiff";
  before: string;
  after: string;
}

export interface Texts {
  docs: Array<Doc>;
  diffs: Array<Diff>;
}

/** All that a step lacks. As questions of their own, they would contend for the kernel's interpreter. */
export interface GetTexts {
  kind: "GetTexts";
  docs: Array<GetDoc>;
  diffs: Array<GetDiff>;
}

/** A node's id is `a` or `b` and a line of the text after or before. `interest` is the one to show first. */
export interface Drawing {
  svg: string;
  note: string;
  interest: string;
}

export interface GetGraph {
  kind: "GetGraph";
  before: string;
  after: string;
  focus: string;
  opened: "all" | "auto" | "modules" | "none";
  flipped: Array<string>;
}

export interface SetOption {
  kind: "SetOption";
  name: string;
  value: string;
}

export interface SetFlags {
  kind: "SetFlags";
  text: string;
}

/** With no `occurrence`, every run. */
export interface SwitchPass {
  kind: "SwitchPass";
  stage: string;
  name: string;
  occurrence: number | null;
  on: boolean;
}

/** Give an option the value that it has under jax.jit, or take one `entry` out of excluded_passes. */
export interface Undo {
  kind: "Undo";
  name: string;
  entry: string;
}

export type Edit = SetOption | SetFlags | SwitchPass | Undo;

/** From what jax.jit does. An idle one was asked for, and has nothing to act on. */
export interface Departure {
  text: string;
  undo: Undo | null;
  isIdle: boolean;
}

export interface Stage {
  name: string;
  label: string;
  hasPasses: boolean;
  hasGraph: boolean;
  hasBefore: boolean;
  needsXla: boolean;
}

/** A row, the row that it stands inside, and text to look for in it. */
export interface Place {
  stage: string;
  key: string;
  parent: string | null;
  seek: string;
}

export interface Switch {
  occurrence: number;
  runs: number;
  runsOff: number;
}

/** Its key outlasts a toggle, and `address` opens it from a magic's line. A row shows its `summary`, or if that is empty and it changed, its diff's counts. For a large program, those must be asked for. */
export interface Row {
  kind: "between" | "failed" | "input" | "kernel" | "library" | "off" | "pass" | "result";
  key: string;
  name: string;
  help: string;
  before: string;
  after: string;
  total: number;
  summary: string;
  address: string;
  counts: Counts | null;
  changed: boolean;
  seconds: number;
  pipeline: string;
  parent: string | null;
  opens: boolean;
  switch: Switch | null;
  instruction: Place | null;
  lines: Array<[string, number]>;
}

/** How many of an op a stage starts with, and by how many each row changes that. */
export interface OpHistory {
  name: string;
  spellings: Array<string>;
  atStart: number;
  changes: Record<string, number>;
}

/** `panel` is the one that reduces it, if that can be done. */
export interface Failure {
  name: string;
  message: string;
  reproducer: string;
  panel: string;
}

/** Two views with one `identity` have the same options. `ops` has every op that occurs. In a draft, XLA is still at work: on its passes if it has `steps_so_far`, and otherwise on code. A small program is compiled unasked. `panels` are those that this run can answer, and `files` have the lines of its kernels. */
export interface View {
  identity: string;
  title: string;
  signature: string;
  options: Record<string, string | null>;
  stage: Stage;
  stages: Array<Stage>;
  rows: Array<Row>;
  opening: string;
  ops: Array<OpHistory>;
  failure: Failure | null;
  values: Record<string, string>;
  flags: string;
  pipeline: Array<string>;
  cell: string;
  fidelity: string;
  departures: Array<Departure>;
  warnings: Array<string>;
  panels: Array<string>;
  runsPasses: boolean;
  isDraft: boolean;
  stepsSoFar: number | null;
  files: Record<string, File>;
  isSmall: boolean;
  versions: Record<string, string>;
  docs: Array<Doc>;
  diffs: Array<Diff>;
}

/** With `since`, a draft will do if it has more steps than that. */
export interface GetView {
  kind: "GetView";
  stage: string;
  options: Record<string, string | null>;
  edits: Array<SetOption | SetFlags | SwitchPass | Undo>;
  since: number | null;
}

export interface Inside {
  note: string;
  rows: Array<Row>;
  ops: Array<OpHistory>;
}

export interface GetInside {
  kind: "GetInside";
  stage: string;
  key: string;
  options: Record<string, string | null>;
}

/** For each row, by its key, the indices of the `sources` whose ops it changed, or as a kernel, runs. */
export interface Touched {
  sources: Array<Source>;
  rows: Record<string, Array<number>>;
}

/** Of a stage's rows, or of those `inside` one. */
export interface GetTouched {
  kind: "GetTouched";
  stage: string;
  inside: string | null;
  options: Record<string, string | null>;
}

export interface Catalog {
  names: Array<string>;
}

export interface GetCatalog {
  kind: "GetCatalog";
}

export interface Code {
  kind: "Code";
  text: string;
  title: string;
}

export interface Link {
  kind: "Link";
  label: string;
  title: string;
  place: Place;
}

export interface Remedy {
  kind: "Remedy";
  label: string;
  edits: Array<SetOption>;
}

/** A click follows it. In a comparison, `side` is "a" for a line of the other run. */
export interface SourceLine {
  kind: "SourceLine";
  text: string;
  file: string;
  line: number;
  side: string;
  label: string;
}

/** `share` is of the whole, from 0 to 1. */
export interface Amount {
  kind: "Amount";
  text: string;
  share: number;
  title: string;
}

export interface Item {
  link: Link;
  remark: string;
}

export interface Items {
  kind: "Items";
  items: Array<Item>;
  rest: string;
}

/** A button that asks for a panel again, and lets it run the program. */
export interface Measure {
  kind: "Measure";
  label: string;
  panel: string;
}

/** A button that saves the trace. */
export interface Export {
  kind: "Export";
  label: string;
}

/** `hue` is from 0 to 1. */
export interface Tile {
  text: string;
  title: string;
  hue: number;
}

export interface Grid {
  kind: "Grid";
  caption: string;
  axes: string;
  tiles: Array<Array<Tile>>;
}

export type Piece = string | Code | Link | Remedy | SourceLine | Amount | Items | Measure | Export | Grid;

export interface Note {
  kind: "Note";
  text: string;
}

export interface Headline {
  kind: "Headline";
  text: string;
  pieces: Array<string | Code | Link | Remedy | SourceLine | Amount | Items | Measure | Export | Grid>;
}

/** What to do. */
export interface Advice {
  kind: "Advice";
  text: string;
  pieces: Array<string | Code | Link | Remedy | SourceLine | Amount | Items | Measure | Export | Grid>;
}

export interface Pieces {
  kind: "Pieces";
  pieces: Array<string | Code | Link | Remedy | SourceLine | Amount | Items | Measure | Export | Grid>;
}

/** One bar, split into named amounts. */
export interface Parts {
  kind: "Parts";
  names: Array<string>;
  amounts: Array<Amount>;
}

/** A node of a flame graph, with its share in each phase, and the rows of its largest lines. */
export interface Frame {
  name: string;
  amount: Amount;
  phases: Array<number>;
  phasesInWords: string;
  rows: Array<Array<string | Code | Link | Remedy | SourceLine | Amount | Items | Measure | Export | Grid>>;
  notes: Array<string>;
  children: Array<Frame>;
  isRest: boolean;
  isHeaviest: boolean;
}

export interface Way {
  name: string;
  root: Frame;
}

/** The same figures, summed in several ways. It has `phases` if the program has more than one. */
export interface Flame {
  kind: "Flame";
  ways: Array<Way>;
  opening: string;
  phases: Array<string>;
}

export interface Fold {
  kind: "Fold";
  title: string;
  blocks: Array<Headline | Note | Pieces | Table | Verbatim | Chart | Streams | Roofline | Parts | Flame | Advice | Fold | Labelled | Offer | Patch>;
}

/** A row of blocks, with a label at its side. */
export interface Labelled {
  kind: "Labelled";
  label: string;
  blocks: Array<Headline | Note | Pieces | Table | Verbatim | Chart | Streams | Roofline | Parts | Flame | Advice | Fold | Labelled | Offer | Patch>;
}

/** A row's note, if it has one, runs under all its cells. */
export interface Table {
  kind: "Table";
  headings: Array<string>;
  rows: Array<Array<string | Code | Link | Remedy | SourceLine | Amount | Items | Measure | Export | Grid>>;
  notes: Array<string>;
}

/** Text that is shown as it stands, with a button that copies it. */
export interface Verbatim {
  kind: "Verbatim";
  title: string;
  text: string;
}

/** A button that asks GetCure. */
export interface Offer {
  kind: "Offer";
  label: string;
  subject: number | string;
}

/** A unified diff, with a button that copies some text. */
export interface Patch {
  kind: "Patch";
  lines: Array<string>;
  label: string;
  copied: string;
}

/** `height` is from 0 to 1. */
export interface Column {
  height: number;
  title: string;
  place: Place;
  line: SourceLine | null;
}

export interface Chart {
  kind: "Chart";
  caption: string;
  columns: Array<Column>;
  ceiling: number | null;
  top: string;
}

/** What some bars of a timeline, or a dot, stand for. `tint` is a phase, "collective" or "unknown". */
export interface Subject {
  name: string;
  about: string;
  tint: string;
  place: Place | null;
  line: SourceLine | null;
}

/** In nanoseconds. */
export interface Bar {
  start: number;
  end: number;
  subject: number;
}

export interface Lane {
  name: string;
  bars: Array<Bar>;
}

export interface Streams {
  kind: "Streams";
  caption: string;
  nanoseconds: number;
  lanes: Array<Lane>;
  subjects: Array<Subject>;
}

export interface Tick {
  at: number;
  text: string;
}

export interface Axis {
  title: string;
  ticks: Array<Tick>;
}

export interface Guide {
  start: [number, number];
  end: [number, number];
  text: string;
  isLimit: boolean;
}

export interface Dot {
  x: number;
  y: number;
  size: number;
  kind: "" | "bad" | "best";
  text: string;
}

/** Places and sizes run from 0 to 1, from the lower left. */
export interface Scatter {
  across: Axis;
  up: Axis;
  guides: Array<Guide>;
  dots: Array<Dot>;
}

/** It has a subject for each dot. */
export interface Roofline {
  kind: "Roofline";
  plot: Scatter;
  subjects: Array<Subject>;
}

export type Block = Headline | Note | Pieces | Table | Verbatim | Chart | Streams | Roofline | Parts | Flame | Advice | Fold | Labelled | Offer | Patch;

/** Amounts to show beside the lines of the text named `doc`, and beside those of the user's `files`. */
export interface Gutter {
  title: string;
  doc: string;
  ops: Record<number, Amount>;
  lines: Record<string, Record<number, Amount>>;
  files: Record<string, File>;
}

export interface Content {
  blocks: Array<Headline | Note | Pieces | Table | Verbatim | Chart | Streams | Roofline | Parts | Flame | Advice | Fold | Labelled | Offer | Patch>;
  gutter: Gutter | null;
}

export interface GetPanel {
  kind: "GetPanel";
  name: string;
  options: Record<string, string | null>;
  checkAtAnyCost: boolean;
  measures: boolean;
}

/** `subject` is the number of a row of findings, "nan" or "tuning". */
export interface GetCure {
  kind: "GetCure";
  options: Record<string, string | null>;
  subject: number | string;
}

/** A panel's figure in the strip. If the program does not compile, there is its `failure` instead. */
export interface Figure {
  text: string;
  isNotable: boolean;
  failure: Failure | null;
}

export interface GetFigure {
  kind: "GetFigure";
  name: string;
  options: Record<string, string | null>;
  checkAtAnyCost: boolean;
  measures: boolean;
}

export interface Trace {
  json: string;
}

export interface GetTrace {
  kind: "GetTrace";
  options: Record<string, string | null>;
}

/** It `waits` if only its cost kept it from being checked. `panel` says more. */
export interface Check {
  verdict: "differs" | "not checked" | "same result";
  reason: string;
  waits: boolean;
  panel: string;
  failure: Failure | null;
}

export interface GetCheck {
  kind: "GetCheck";
  options: Record<string, string | null>;
  atAnyCost: boolean;
}

/** The run that all of a kernel's explorers compare theirs with. Its `identity` means nothing to another program. */
export interface Pinned {
  token: string;
  title: string;
  identity: string;
  isOwn: boolean;
}

export interface Opening {
  about: About;
  view: View;
  pinned: Pinned | null;
}

/** What an explorer starts from. A list of runs asks for it, and adds `compile`, a key, to each request. */
export interface GetOpening {
  kind: "GetOpening";
}

export interface SweepRow {
  number: number;
  title: string;
  cells: Array<string>;
  kind: "" | "bad" | "best";
  canOpen: boolean;
  failure: string;
}

/** `plotted` has the number of each dot's row. `points` is 0 once it has ended. */
export interface Sweep {
  headline: string;
  notes: Array<string>;
  method: string;
  headings: Array<string>;
  rows: Array<SweepRow>;
  plot: Scatter | null;
  plotted: Array<number>;
  done: number;
  points: number;
}

/** `texts` has the final IR of each run that reached `stage`. */
export interface Compared {
  stage: string;
  texts: Array<string>;
}

export interface GetComparison {
  kind: "GetComparison";
  stage: string | null;
  options: Record<string, string | null>;
  other: Record<string, string | null> | string | null;
}

/** Each of the `figures` is a label, a's, b's and the change. `files` have the lines that the `blocks` name. `obstacle` says why the two cannot be run, or is "". `line` is the one that changed most. */
export interface Overview {
  headline: string;
  names: [string, string];
  signatures: [string, string];
  figures: Array<Array<string>>;
  obstacle: string;
  isCheapToRun: boolean;
  blocks: Array<Headline | Note | Pieces | Table | Verbatim | Chart | Streams | Roofline | Parts | Flame | Advice | Fold | Labelled | Offer | Patch>;
  line: SourceLine | null;
  files: Record<string, File>;
}

export interface GetOverview {
  kind: "GetOverview";
  options: Record<string, string | null>;
  other: Record<string, string | null> | string | null;
}

export interface Verdict {
  verdict: string;
  text: string;
}

export interface GetVerdict {
  kind: "GetVerdict";
  options: Record<string, string | null>;
  other: Record<string, string | null> | string | null;
}

export interface GetFirstDifference {
  kind: "GetFirstDifference";
  options: Record<string, string | null>;
  other: Record<string, string | null> | string | null;
}

export interface Times {
  cells: Array<string>;
}

export interface GetTimes {
  kind: "GetTimes";
  options: Record<string, string | null>;
  other: Record<string, string | null> | string | null;
}

export interface Page {
  html: string;
}

/** It opens at the step with the address `at`, and at a `panel` if one is named. */
export interface GetReport {
  kind: "GetReport";
  options: Record<string, string | null>;
  at: string;
  panel: string;
}

export type AnyQuestion = GetCatalog | GetCheck | GetComparison | GetCure | GetCounts | GetDiff | GetDoc | GetFigure | GetFirstDifference | GetGraph | GetInside | GetOpening | GetOverview | GetPanel | GetReport | GetTexts | GetTimes | GetTouched | GetTrace | GetVerdict | GetView;

/** Unless the reader asked for it, its work gives way to all other. `ended` names questions that need no reply. */
export interface Ask {
  kind: "Ask";
  id: string;
  question: GetCatalog | GetCheck | GetComparison | GetCure | GetCounts | GetDiff | GetDoc | GetFigure | GetFirstDifference | GetGraph | GetInside | GetOpening | GetOverview | GetPanel | GetReport | GetTexts | GetTimes | GetTouched | GetTrace | GetVerdict | GetView;
  isAsked: boolean;
  ended: Array<string>;
}

/** Ask for the latest news of the `waiting` questions. See outbox.py. */
export interface Poll {
  kind: "Poll";
  id: string;
  waiting: Array<string>;
  isHeldBack: boolean;
}

/** The reader now waits for this one. */
export interface Urge {
  kind: "Urge";
  id: string;
}

/** With no id, all of this explorer's work. */
export interface Stop {
  kind: "Stop";
  id: string | null;
}

export interface Pin {
  kind: "Pin";
  options: Record<string, string | null>;
}

/** Where the reader is, for when the page is reloaded. */
export interface Remember {
  kind: "Remember";
  options: Record<string, string | null>;
  place: Place;
}

export type Request = Ask | Poll | Urge | Stop | Pin | Remember;

/** Until this comes, the kernel is busy with a cell. */
export interface Received {
  kind: "Received";
  id: string;
}

export interface Progress {
  kind: "Progress";
  id: string;
  text: string;
}

/** A large answer comes compressed, in the message's buffer. */
export interface Answered {
  kind: "Answered";
  id: string;
  json: string | null;
}

export interface Refused {
  kind: "Refused";
  id: string;
  message: string;
}

export interface Stopped {
  kind: "Stopped";
  id: string;
}

export type News = Progress | Answered | Refused | Stopped;

/** The message's buffers are those of the large answers, in order. */
export interface Polled {
  kind: "Polled";
  id: string;
  news: Array<Progress | Answered | Refused | Stopped>;
}

export type Reply = Received | Polled | Progress | Answered | Refused | Stopped;

/** An answer in a saved report: a span of the bytes in one of its chunks. See archive.py. */
export interface Stored {
  question: GetCatalog | GetCheck | GetComparison | GetCure | GetCounts | GetDiff | GetDoc | GetFigure | GetFirstDifference | GetGraph | GetInside | GetOpening | GetOverview | GetPanel | GetReport | GetTexts | GetTimes | GetTouched | GetTrace | GetVerdict | GetView;
  chunk: number;
  span: [number, number];
}

export interface Report {
  about: About;
  opening: GetView;
  panel: string;
  answers: Array<Stored>;
  chunks: Array<string>;
}

export interface Answers {
  GetCatalog: Catalog;
  GetCheck: Check;
  GetComparison: Compared;
  GetCure: Content;
  GetCounts: Counts;
  GetDiff: Diff;
  GetDoc: Doc;
  GetFigure: Figure;
  GetFirstDifference: Content;
  GetGraph: Drawing;
  GetInside: Inside;
  GetOpening: Opening;
  GetOverview: Overview;
  GetPanel: Content;
  GetReport: Page;
  GetTexts: Texts;
  GetTimes: Times;
  GetTouched: Touched;
  GetTrace: Trace;
  GetVerdict: Verdict;
  GetView: View;
}
