/** What the Python half sends. See session.py and documents.py. */

/** Options that the reader has changed, as they would be typed. Null removes an XLA flag. */
export type Overrides = Record<string, string | null>;

export interface Control {
  name: string;
  choices: string[];
  help: string;
  enzyme: boolean;
}

export interface About {
  title: string;
  signature: string;
  stages: string[];
  controls: Control[];
  noEnzyme: string;
  isDump: boolean;
  pinned: boolean;
  versions: Record<string, string>;
  ops: Record<string, string>;
}

export interface Row {
  kind: "input" | "pass" | "off" | "failed" | "result";
  key: string;
  name: string;
  help: string;
  before: string;
  after: string;
  index?: number;
  pipeline?: string;
  changed?: boolean;
  switchable?: boolean;
  opens?: boolean;
  seconds?: number;
  total?: number;
  ops?: Record<string, number>;
  instruction?: string;
}

export interface View {
  stage: string;
  /** XLA has run all its passes, and is still generating code. */
  isDraft: boolean;
  rows: Row[];
  inputOps: Record<string, number>;
  values: Record<string, string>;
  flags: Record<string, string>;
  pipeline: string[];
  optimizer: string;
  cell: string;
  fidelity: string;
  runsPasses: boolean;
  warnings: string[];
  failure: { pass: string; message: string; reproducer: string } | null;
  isSmall: boolean;
  opening: string;
  bundle: Record<string, unknown>;
}

export interface Source {
  file: string;
  line: number;
  column: number;
  endLine: number;
  endColumn: number;
  text: string;
}

export interface Doc {
  language: string;
  lines: string[];
  tables: [number, number][];
  /** For each line, the lines that define what it reads. */
  operands: number[][];
  /** For each line, indices into `sources`. */
  origins: number[][];
  sources: Source[];
  files: Record<string, { label: string; lines: Record<string, string> }>;
}

export type Span = [number, number];

export interface Diff {
  added: number;
  removed: number;
  modified: number;
  /** One of " +-~" for each row. */
  kinds: string;
  left: number[];
  right: number[];
  marks: Record<number, [Span[], Span[]]>;
}

export interface Place {
  stage: string;
  name: string;
  index: number;
  pattern: boolean;
}

interface Located {
  kind: string;
  place: Place | null;
  source: Source | null;
}

export type Cost = [string, string][];

export interface Answers {
  view: View;
  draft: View;
  document: Doc;
  diff: Diff;
  graph: { svg: string; note: string };
  rewrites: { rows: Row[] };
  catalog: { names: string[] };
  insights: {
    findings: (Located & { message: string; remedy: Overrides })[];
    collectives: (Located & { size: string; groups: string; instruction: string })[];
    cost: Cost;
    unchecked: string;
  };
  /** `waits` if only its cost kept it from being checked. */
  check: { verdict: "same result" | "differs" | "not checked"; reason: string; waits: boolean };
  blame: { summary: string; places: Place[] };
  compare: {
    signatures: [string, string];
    summary: string;
    stage: string;
    texts: string[];
    counts: [string, [number, number]][];
    costs: [Cost, Cost];
  };
  results: { verdict: string; text: string };
  times: { seconds: [number, number] };
  report: { html: string };
}
