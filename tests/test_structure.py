"""What it takes to add a thing, proved on a copy of the source, and what the modules may know of each other."""

import ast
import collections
import dataclasses
import re
import runpy
import shutil
import textwrap
import typing

import pytest

import ipyhlo
from ipyhlo.stages import table
from programs import ROOT, needs_cuda, python

PACKAGES = [ROOT / path for path in ("extension/ipyhlo", "magics/ipyhlo_magics", "widgets/ipyhlo_widgets")]
FRONT_END = ROOT / "widgets/frontend"
START = """
import ipyhlo, jax.numpy as jnp
from asking import Reader
from ipyhlo_widgets.answers import views
"""


class Copy:
    def __init__(self, folder):
        self.folder = folder
        for package in PACKAGES:
            shutil.copytree(package, folder / package.name)

    def add(self, path, text):
        (self.folder / path).write_text(textwrap.dedent(text))

    def insert(self, path, before, text):
        source = (self.folder / path).read_text()
        assert source.count(before) == 1
        (self.folder / path).write_text(source.replace(before, text + before))

    def prints(self, script):
        kernel = python(START + textwrap.dedent(script), PYTHONPATH=f"{self.folder}:{ROOT / 'tests'}")
        return kernel.communicate()[0].splitlines()


@pytest.fixture
def copy(tmp_path):
    return Copy(tmp_path)


@needs_cuda
def test_a_new_gpu_is_one_row(copy):
    copy.insert(
        "ipyhlo/targets/cards.py", 'Card("h100"', 'Card("l40", "NVIDIA L40", (8, 9), 58, 128, 100, 48, 2, 300, 24),'
    )
    script = """
        run = ipyhlo.code_native(jnp.tanh, target="L40")(jnp.ones(3))
        print(".target sm_89" in run.text())
        print(*("l40" in each.choices for each in views.about(Reader(run).session).controls if each.name == "target"))
    """
    assert copy.prints(script) == ["True", "True"]


def test_a_new_stage_is_one_file(copy):
    stage = """
        from ipyhlo.steps.node import Node, PassId
        from ipyhlo.steps.result import StageResult
        from ipyhlo.steps.snapshot import Snapshot
        from ipyhlo.stages.hlo import HLO
        from ipyhlo.stages.stage import Stage

        def run(context):
            text = Snapshot.of("asm", "\\n".join(sorted(context.final(HLO).op_counts)))
            return StageResult(None, (Node(PassId("opcodes", "all"), "kernel", text, text),), text)

        OPCODES = Stage("opcodes", "Opcodes", after=HLO.name, run=run, has_before=False)
    """
    copy.add("ipyhlo/stages/opcodes.py", stage)
    script = """
        run = ipyhlo.code_xla(jnp.tanh)(jnp.ones(3))
        print("tanh" in run.text("opcodes").split(), *(step.id for step in run.steps("opcodes")))
        view = Reader(run).view("opcodes")
        print(*(stage.name for stage in view.stages))
        print(view.stage.label, "tanh" in view.docs[0].lines)
    """
    assert copy.prints(script) == ["True opcodes:all:0", "jaxpr stablehlo hlo opcodes llvm native", "Opcodes True"]


def test_a_new_kind_of_program_is_one_file_and_one_row(copy):
    kind = """
        from ipyhlo import targets
        from ipyhlo.programs.capabilities import NOTHING
        from ipyhlo.programs.program import Program
        from ipyhlo.steps.result import StageResult
        from ipyhlo.steps.snapshot import Snapshot

        class Module(Program):
            def __init__(self, module):
                super().__init__(module.name, stage="hlo", has=NOTHING, kind="an HloModule")
                self._text = Snapshot.of("hlo", module.to_string())

            def target(self, options):
                return targets.CPU

            def given_steps(self):
                return StageResult(final=self._text)

        def load(source, options):
            return Module(source) if type(source).__name__ == "HloModule" else None
    """
    copy.add("ipyhlo/programs/hlo_module.py", kind)
    copy.insert("ipyhlo/programs/loading.py", "LOADERS: ", "from ipyhlo.programs import hlo_module\n")
    copy.insert("ipyhlo/programs/loading.py", "staged.load", "hlo_module.load, ")
    script = f"""
        import jax
        compiled = jax.jit(lambda x: x @ x).lower(jnp.ones((8, 8))).compile()
        run = ipyhlo.code_ir(compiled.runtime_executable().hlo_modules()[0])
        print(run.cost.total_flops, *Reader(run).view("hlo").panels)
        print(ipyhlo.code_ir(run.save({str(copy.folder / "run.ipyhlo")!r})).text() == run.text())
        for question in (run.first_nan, run.blame, run.reduce, run.memory, run.execute):
            try:
                question()
            except ipyhlo.CompileError as refusal:
                print(str(refusal).split()[0], "lacks: it is an HloModule." in str(refusal))
    """
    refusals = [f"{name}() True" for name in ("first_nan", "blame", "reduce", "memory", "execute")]
    assert copy.prints(script) == ["1024.0 Time Cost Findings", "True", *refusals]


def test_a_new_framework_is_one_file_and_one_row(copy):
    library = """
        import jax

        class Doubling:
            "Its jit donates the argument, and it doubles the result outside that."
            def __init__(self, function):
                self.inner = jax.jit(function, donate_argnums=0)
            def lower(self, x):
                return self.inner.lower(x)
            def __call__(self, x):
                return 2 * self.inner(x)
    """
    adapter = """
        from ipyhlo.frameworks.adapter import Adapter

        class Tiny(Adapter):
            jit_attribute = "inner"

        ADAPTER = Tiny()
    """
    script = """
        import tiny
        run = ipyhlo.code_xla(tiny.Doubling(jnp.negative))(jnp.ones(3))
        print("multiply" in run.text(), run.cost.aliased_bytes, run.execute().tolist())
    """
    copy.add("tiny.py", library)
    assert copy.prints(script) == ["True 0 [-2.0, -2.0, -2.0]"]
    copy.add("ipyhlo/frameworks/tiny.py", adapter)
    copy.insert("ipyhlo/frameworks/table.py", '"equinox": ', '"tiny": "tiny", ')
    assert copy.prints(script) == ["False 12 [-2.0, -2.0, -2.0]"]


def test_a_new_finding_and_a_new_panel_are_each_one_file_and_its_registration(copy):
    rule = """
        from ipyhlo.analysis.findings.finding import Finding
        from ipyhlo.stages.hlo import HLO

        def find(compilation):
            yield Finding("tanh", f"It has {compilation.final(HLO).op_counts['tanh']} tanh.")
    """
    copy.add("ipyhlo/analysis/findings/rules/tanh.py", rule)
    copy.insert("ipyhlo/analysis/findings/table.py", "RULES: ", "from ipyhlo.analysis.findings.rules import tanh\n")
    copy.insert("ipyhlo/analysis/findings/table.py", "copies.find", "tanh.find, ")
    panel = """
        from ipyhlo_widgets.panels.panel import Panel
        from ipyhlo_widgets.protocol import Content, Note

        PANEL = Panel("Name", lambda compilation, _: Content([Note(compilation.program.name)]))
    """
    copy.add("ipyhlo_widgets/panels/name.py", panel)
    copy.insert("ipyhlo_widgets/panels/__init__.py", "PANELS = ", "from ipyhlo_widgets.panels import name\n")
    copy.insert("ipyhlo_widgets/panels/__init__.py", "cost.PANEL", "name.PANEL, ")
    script = """
        run = ipyhlo.code_xla(jnp.tanh)(jnp.ones(3))
        reader = Reader(run)
        print(*(finding.kind for finding in run.findings), reader.panel("Findings").blocks[1].blocks[0].text)
        print("Name" in [tab.name for tab in views.about(reader.session).panels], reader.panel("Name").blocks[0].text)
    """
    assert copy.prints(script) == ["tanh It has 1 tanh.", "True tanh"]


def test_the_front_end_knows_no_stage_by_name():
    files = [*FRONT_END.glob("*.ts"), *(file for file in FRONT_END.glob("*/*.ts") if file.parent.name != "tests")]
    names = "|".join(name for stage in table.STAGES for name in (stage.name, stage.label))
    assert (
        len(files) > 10 and [file.name for file in files if re.search(f"[\"'`]({names})[\"'`]", file.read_text())] == []
    )


def test_the_typescript_types_are_those_of_the_python_protocol(capsys):
    runpy.run_path(ROOT / "widgets/make_protocol.py", run_name="__main__")
    assert capsys.readouterr().out == (FRONT_END / "protocol.ts").read_text()


def test_the_front_ends_lock_names_no_host():
    lock = (FRONT_END / "package-lock.json").read_text()
    assert '"integrity"' in lock and "://" not in lock


def test_no_source_folder_has_over_15_files():
    files = [file for top in (*PACKAGES, FRONT_END) for file in top.rglob("*") if file.is_file()]
    counts = collections.Counter(file.parent for file in files if not {"__pycache__", "node_modules"} & {*file.parts})
    assert len(counts) > 40
    assert {folder.name: count for folder, count in counts.items() if count > 15} == {}


def test_each_package_says_what_it_is_for():
    inits = [file for package in PACKAGES for file in package.rglob("__init__.py")]
    assert len(inits) > 40
    assert [file for file in inits if not ast.get_docstring(ast.parse(file.read_text()))] == []


def test_every_file_that_the_architecture_names_is_there():
    named = re.findall(r"`([\w/]+(?:\.pyi?|\.ts|/))`", (ROOT / "docs/internals/architecture.md").read_text())
    tops = [ROOT, *PACKAGES, FRONT_END]
    assert len(named) > 60
    assert [name for name in named if not any((top / name).exists() for top in tops)] == []


def test_no_module_imports_anothers_underscore_name():
    """Ruff refuses the reading of such an attribute."""
    imported = [
        (path.name, alias.name)
        for package in PACKAGES
        for path in package.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.ImportFrom) and node.module.startswith("ipyhlo")
        for alias in node.names
    ]
    assert imported and [each for each in imported if each[1].startswith("_")] == []


def test_every_type_that_a_result_can_hold_can_be_imported():
    def within(hint):
        yield from [hint] if isinstance(hint, type) and hint.__module__.startswith("ipyhlo") else []
        for argument in typing.get_args(hint):
            yield from within(argument)

    public = {getattr(ipyhlo, name) for name in ipyhlo.__all__}
    found = set()
    for kind in (each for each in public if isinstance(each, type)):
        hints = typing.get_type_hints(kind) if dataclasses.is_dataclass(kind) else {}
        for name, member in vars(kind).items():
            member = getattr(member, "fget", None) or getattr(member, "func", member)
            if callable(member) and not name.startswith("_"):
                hints[name] = typing.get_type_hints(member).get("return")
        found |= {each for name, hint in hints.items() if not name.startswith("_") for each in within(hint)}
    assert ipyhlo.Blame in found and found - public == set()
