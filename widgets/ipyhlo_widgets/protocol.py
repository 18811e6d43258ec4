"""Everything that the browser and the kernel say to each other. `make frontend` writes protocol.ts from this."""

from __future__ import annotations

from typing import Generic, Literal, TypeVar

import msgspec

from ipyhlo.capturing.listing import Entry, Group, Listing  # noqa: F401 - a capture's list goes as the core makes it

A = TypeVar("A")
# The options that the reader has changed, as they would be typed. None removes an XLA flag.
Overrides = dict[str, str | None]
Span = tuple[int, int]


class Record(msgspec.Struct, rename="camel"):
    pass


class Variant(Record, tag=True, tag_field="kind"):
    pass


class Question(Variant, Generic[A]):
    """A is the type of its answer. A question says all that the answer depends on."""


# What never changes


class Control(Record):
    """It is in the front row in the stages `in_front`."""

    name: str
    choices: list[str]
    help: str
    needs_enzyme: bool
    in_front: list[str]


class PanelTab(Record):
    name: str
    view: str  # the top-level view that it is in
    button: str  # what asks for its content, or "" if opening it does
    figure: str  # its label in the strip, or "" if it has no figure there


class About(Record):
    """`output` is the variable that the cell stores its run in, if any, and `stage` the one that its magic opens at.

    `code` is what follows the options in the cell: a space and a call, or a new line and the cell's body.
    """

    output: str
    code: str
    stage: str
    controls: list[Control]
    panels: list[PanelTab]
    no_enzyme: str
    is_read_only: bool
    is_comparison: bool
    panel: str  # that it opens at, or "" for the passes


# Texts, named by their content


class Source(Record):
    """`callers` are the calls in the user's code that led there, innermost first. `file` is a key, and no path."""

    file: str
    line: int
    column: int
    end_line: int
    end_column: int
    place: str
    text: str
    callers: list[Source]


class File(Record):
    label: str
    lines: dict[int, str]


class OpHelp(Record):
    name: str
    help: str


class Doc(Record):
    """For each line, `operands` says how many lines back each thing that it reads is defined. `origins` has indices
    into `sources`, and `kinds` an index into `ops`, or -1. A kernel's code opens at `start`, and if it has loops,
    `depths` says how many each line is in."""

    name: str
    language: str
    lines: list[str]
    tables: list[Span]
    operands: list[tuple[int, ...]]  # as lists, they would keep the garbage collector busy
    origins: list[tuple[int, ...]]
    kinds: list[int]
    sources: list[Source]
    ops: list[OpHelp]
    files: dict[str, File]
    depths: list[int]
    start: int


class GetDoc(Question[Doc]):
    name: str


class Counts(Record):
    added: int
    removed: int
    modified: int
    moved: int


class GetCounts(Question[Counts]):
    before: str
    after: str


class Diff(Record):
    """`kinds` has one of " +-~<>" for each row. `moves` pairs a moved op's line before with its line after.

    Texts in two languages only stand side by side, and every row is "|".
    """

    before: str
    after: str
    counts: Counts
    moves: list[Span]
    kinds: str
    left: list[int]
    right: list[int]
    marks: dict[int, tuple[list[Span], list[Span]]]


class GetDiff(Question[Diff]):
    before: str
    after: str


class Texts(Record):
    docs: list[Doc]
    diffs: list[Diff]


class GetTexts(Question[Texts]):
    """All that a step lacks. As questions of their own, they would contend for the kernel's interpreter."""

    docs: list[GetDoc]
    diffs: list[GetDiff]


class Drawing(Record):
    """A node's id is `a` or `b` and a line of the text after or before. `interest` is the one to show first."""

    svg: str
    note: str
    interest: str


class GetGraph(Question[Drawing]):
    before: str
    after: str
    focus: str
    opened: Literal["auto", "all", "none", "modules"]
    flipped: list[str]


# Changes to the options


class SetOption(Variant):
    name: str
    value: str


class SetFlags(Variant):
    text: str


class SwitchPass(Variant):
    """With no `occurrence`, every run."""

    stage: str
    name: str
    occurrence: int | None
    on: bool


class Undo(Variant):
    """Give an option the value that it has under jax.jit, or take one `entry` out of excluded_passes."""

    name: str
    entry: str = ""


Edit = SetOption | SetFlags | SwitchPass | Undo


class Departure(Record):
    """From what jax.jit does. An idle one was asked for, and has nothing to act on."""

    text: str
    undo: Undo | None
    is_idle: bool = False


# A stage


class Stage(Record):
    name: str
    label: str
    has_passes: bool
    has_graph: bool
    has_before: bool
    needs_xla: bool


class Place(Record):
    """A row, the row that it stands inside, and text to look for in it."""

    stage: str
    key: str
    parent: str | None = None
    seek: str = ""


class Switch(Record):
    occurrence: int
    runs: int  # of that pass in this stage
    runs_off: int


class Row(Record):
    """Its key outlasts a toggle, and `address` opens it from a magic's line.

    A row shows its `summary`, or if that is empty and it changed, its diff's counts. For a large program, those must
    be asked for.
    """

    kind: Literal["input", "result", "pass", "kernel", "library", "between", "failed", "off"]
    key: str
    name: str
    help: str
    before: str
    after: str
    total: int
    summary: str
    address: str
    counts: Counts | None = None
    changed: bool = False
    seconds: float = 0.0
    pipeline: str = ""
    parent: str | None = None
    opens: bool = False
    switch: Switch | None = None
    instruction: Place | None = None
    lines: list[tuple[str, int]] = msgspec.field(default_factory=list)  # a kernel's, each a file's key and a number


class OpHistory(Record):
    """How many of an op a stage starts with, and by how many each row changes that."""

    name: str
    spellings: list[str]
    at_start: int
    changes: dict[str, int]


class Failure(Record):
    """`panel` is the one that reduces it, if that can be done."""

    name: str
    message: str
    reproducer: str
    panel: str


class View(Record):
    """Two views with one `identity` have the same options. `ops` has every op that occurs.

    In a draft, XLA is still at work: on its passes if it has `steps_so_far`, and otherwise on code. A small program is
    compiled unasked. `panels` are those that this run can answer, and `files` have the lines of its kernels.
    """

    identity: str
    title: str
    signature: str
    options: Overrides
    stage: Stage
    stages: list[Stage]
    rows: list[Row]
    opening: str
    ops: list[OpHistory]
    failure: Failure | None
    values: dict[str, str]
    flags: str
    pipeline: list[str]
    cell: str
    fidelity: str
    departures: list[Departure]
    warnings: list[str]
    panels: list[str]
    runs_passes: bool
    is_draft: bool
    steps_so_far: int | None
    files: dict[str, File]
    is_small: bool
    versions: dict[str, str]
    docs: list[Doc]
    diffs: list[Diff]


class GetView(Question[View]):
    """With `since`, a draft will do if it has more steps than that."""

    stage: str
    options: Overrides
    edits: list[Edit]
    since: int | None = None


class Inside(Record):
    note: str
    rows: list[Row]
    ops: list[OpHistory]


class GetInside(Question[Inside]):
    stage: str
    key: str
    options: Overrides


class Touched(Record):
    """For each row, by its key, the indices of the `sources` whose ops it changed, or as a kernel, runs."""

    sources: list[Source]
    rows: dict[str, list[int]]


class GetTouched(Question[Touched]):
    """Of a stage's rows, or of those `inside` one."""

    stage: str
    inside: str | None
    options: Overrides


class Catalog(Record):
    names: list[str]


class GetCatalog(Question[Catalog]):
    pass


# Panels


class Code(Variant):
    text: str
    title: str


class Link(Variant):
    label: str
    title: str
    place: Place


class Remedy(Variant):
    label: str
    edits: list[SetOption]


class SourceLine(Variant):
    """A click follows it. In a comparison, `side` is "a" for a line of the other run."""

    text: str
    file: str
    line: int
    side: str = ""
    label: str = ""


class Amount(Variant):
    """`share` is of the whole, from 0 to 1."""

    text: str
    share: float
    title: str


class Item(Record):
    link: Link
    remark: str


class Items(Variant):
    items: list[Item]
    rest: str


class Measure(Variant):
    """A button that asks for a panel again, and lets it run the program."""

    label: str
    panel: str


class Export(Variant):
    """A button that saves the trace."""

    label: str


class Tile(Record):
    """`hue` is from 0 to 1."""

    text: str
    title: str
    hue: float


class Grid(Variant):
    caption: str
    axes: str
    tiles: list[list[Tile]]


Piece = str | Code | Link | Remedy | SourceLine | Amount | Items | Measure | Export | Grid


class Note(Variant):
    text: str


class Headline(Variant):
    text: str
    pieces: list[Piece]


class Advice(Variant):
    """What to do."""

    text: str
    pieces: list[Piece]


class Pieces(Variant):
    pieces: list[Piece]


class Parts(Variant):
    """One bar, split into named amounts."""

    names: list[str]
    amounts: list[Amount]


class Frame(Record):
    """A node of a flame graph, with its share in each phase, and the rows of its largest lines."""

    name: str
    amount: Amount
    phases: list[float]
    phases_in_words: str
    rows: list[list[Piece]]
    notes: list[str]
    children: list[Frame]
    is_rest: bool  # it is only what its parent holds besides its other children
    is_heaviest: bool


class Way(Record):
    name: str
    root: Frame


class Flame(Variant):
    """The same figures, summed in several ways. It has `phases` if the program has more than one."""

    ways: list[Way]
    opening: str
    phases: list[str]


class Fold(Variant):
    title: str
    blocks: list[Block]


class Labelled(Variant):
    """A row of blocks, with a label at its side."""

    label: str
    blocks: list[Block]


class Table(Variant):
    """A row's note, if it has one, runs under all its cells."""

    headings: list[str]
    rows: list[list[Piece]]
    notes: list[str] = msgspec.field(default_factory=list)


class Verbatim(Variant):
    """Text that is shown as it stands, with a button that copies it."""

    title: str
    text: str


class Offer(Variant):
    """A button that asks GetCure."""

    label: str
    subject: int | str


class Patch(Variant):
    """A unified diff, with a button that copies some text."""

    lines: list[str]
    label: str
    copied: str


class Column(Record):
    """`height` is from 0 to 1."""

    height: float
    title: str
    place: Place
    line: SourceLine | None


class Chart(Variant):
    caption: str
    columns: list[Column]
    ceiling: float | None
    top: str  # the amount that a height of 1 stands for


class Subject(Record):
    """What some bars of a timeline, or a dot, stand for. `tint` is a phase, "collective" or "unknown"."""

    name: str
    about: str
    tint: str
    place: Place | None
    line: SourceLine | None


class Bar(Record):
    """In nanoseconds."""

    start: int
    end: int
    subject: int


class Lane(Record):
    name: str
    bars: list[Bar]


class Streams(Variant):
    caption: str
    nanoseconds: int
    lanes: list[Lane]
    subjects: list[Subject]


Standing = Literal["", "best", "bad"]


class Tick(Record):
    at: float
    text: str


class Axis(Record):
    title: str
    ticks: list[Tick]


class Guide(Record):
    start: tuple[float, float]
    end: tuple[float, float]
    text: str
    is_limit: bool = False


class Dot(Record):
    x: float
    y: float
    size: float
    kind: Standing
    text: str


class Scatter(Record):
    """Places and sizes run from 0 to 1, from the lower left."""

    across: Axis
    up: Axis
    guides: list[Guide]
    dots: list[Dot]


class Roofline(Variant):
    """It has a subject for each dot."""

    plot: Scatter
    subjects: list[Subject]


Block = (
    Headline
    | Note
    | Pieces
    | Table
    | Verbatim
    | Chart
    | Streams
    | Roofline
    | Parts
    | Flame
    | Advice
    | Fold
    | Labelled
    | Offer
    | Patch
)


class Gutter(Record):
    """Amounts to show beside the lines of the text named `doc`, and beside those of the user's `files`."""

    title: str
    doc: str
    ops: dict[int, Amount]
    lines: dict[str, dict[int, Amount]]
    files: dict[str, File]


class Content(Record):
    blocks: list[Block]
    gutter: Gutter | None = None


class GetPanel(Question[Content]):
    name: str
    options: Overrides
    check_at_any_cost: bool
    measures: bool = False


class GetCure(Question[Content]):
    """`subject` is the number of a row of findings, "nan" or "tuning"."""

    options: Overrides
    subject: int | str


class Figure(Record):
    """A panel's figure in the strip. If the program does not compile, there is its `failure` instead."""

    text: str
    is_notable: bool = False
    failure: Failure | None = None


class GetFigure(Question[Figure]):
    name: str
    options: Overrides
    check_at_any_cost: bool
    measures: bool = False


class Trace(Record):
    json: str


class GetTrace(Question[Trace]):
    options: Overrides


class Check(Record):
    """It `waits` if only its cost kept it from being checked. `panel` says more."""

    verdict: Literal["same result", "differs", "not checked"]
    reason: str
    waits: bool
    panel: str
    failure: Failure | None = None


class GetCheck(Question[Check]):
    options: Overrides
    at_any_cost: bool


# Two runs. The first is `other`: this program under other options, a pin by its token, or with None, the run that
# `ipyhlo.compare` was given first.


class Pinned(Record):
    """The run that all of a kernel's explorers compare theirs with. Its `identity` means nothing to another program."""

    token: str
    title: str
    identity: str
    is_own: bool


class Opening(Record):
    about: About
    view: View
    pinned: Pinned | None


class GetOpening(Question[Opening]):
    """What an explorer starts from. A list of runs asks for it, and adds `compile`, a key, to each request."""


class SweepRow(Record):
    number: int
    title: str
    cells: list[str]
    kind: Standing
    can_open: bool
    failure: str


class Sweep(Record):
    """`plotted` has the number of each dot's row. `points` is 0 once it has ended."""

    headline: str
    notes: list[str]
    method: str
    headings: list[str]
    rows: list[SweepRow]
    plot: Scatter | None
    plotted: list[int]
    done: int
    points: int


class Compared(Record):
    """`texts` has the final IR of each run that reached `stage`."""

    stage: str
    texts: list[str]


class GetComparison(Question[Compared]):
    stage: str | None
    options: Overrides
    other: Overrides | str | None


class Overview(Record):
    """Each of the `figures` is a label, a's, b's and the change. `files` have the lines that the `blocks` name.

    `obstacle` says why the two cannot be run, or is "". `line` is the one that changed most.
    """

    headline: str
    names: tuple[str, str]
    signatures: tuple[str, str]
    figures: list[list[str]]
    obstacle: str
    is_cheap_to_run: bool
    blocks: list[Block]
    line: SourceLine | None
    files: dict[str, File]


class GetOverview(Question[Overview]):
    options: Overrides
    other: Overrides | str | None


class Verdict(Record):
    verdict: str
    text: str


class GetVerdict(Question[Verdict]):
    options: Overrides
    other: Overrides | str | None


class GetFirstDifference(Question[Content]):
    options: Overrides
    other: Overrides | str | None


class Times(Record):
    cells: list[str]  # a's, b's and the change


class GetTimes(Question[Times]):
    options: Overrides
    other: Overrides | str | None


class Page(Record):
    html: str


class GetReport(Question[Page]):
    """It opens at the step with the address `at`, and at a `panel` if one is named."""

    options: Overrides
    at: str = ""
    panel: str = ""


AnyQuestion = (
    GetCatalog
    | GetCheck
    | GetComparison
    | GetCure
    | GetCounts
    | GetDiff
    | GetDoc
    | GetFigure
    | GetFirstDifference
    | GetGraph
    | GetInside
    | GetOpening
    | GetOverview
    | GetPanel
    | GetReport
    | GetTexts
    | GetTimes
    | GetTouched
    | GetTrace
    | GetVerdict
    | GetView
)


# Messages


class Ask(Variant):
    """Unless the reader asked for it, its work gives way to all other. `ended` names questions that need no reply."""

    id: str
    question: AnyQuestion
    is_asked: bool
    ended: tuple[str, ...] = ()


class Poll(Variant):
    """Ask for the latest news of the `waiting` questions. See outbox.py."""

    id: str
    waiting: list[str]
    is_held_back: bool


class Urge(Variant):
    """The reader now waits for this one."""

    id: str


class Stop(Variant):
    """With no id, all of this explorer's work."""

    id: str | None


class Pin(Variant):
    options: Overrides


class Remember(Variant):
    """Where the reader is, for when the page is reloaded."""

    options: Overrides
    place: Place


Request = Ask | Poll | Urge | Stop | Pin | Remember


class Received(Variant):
    """Until this comes, the kernel is busy with a cell."""

    id: str


class Progress(Variant):
    id: str
    text: str


class Answered(Variant):
    """A large answer comes compressed, in the message's buffer."""

    id: str
    json: str | None


class Refused(Variant):
    id: str
    message: str


class Stopped(Variant):
    id: str


News = Progress | Answered | Refused | Stopped


class Polled(Variant):
    """The message's buffers are those of the large answers, in order."""

    id: str
    news: list[News]


Reply = Received | Polled | News


class Stored(Record):
    """An answer in a saved report: a span of the bytes in one of its chunks. See archive.py."""

    question: AnyQuestion
    chunk: int
    span: Span


class Report(Record):
    about: About
    opening: GetView
    panel: str
    answers: list[Stored]
    chunks: list[str]
