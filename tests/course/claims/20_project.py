import ast
import inspect
import re

import nbformat

from course.project import script


def functions_in(source):
    """Without their annotations."""
    tree = ast.parse(source)
    for node in ast.walk(tree):
        node.annotation = node.returns = None
    return [ast.unparse(node) for node in tree.body if isinstance(node, ast.FunctionDef)]


cells = nbformat.read("20_project.ipynb", 4).cells
[shown] = [cell.source for cell in cells if cell.source.startswith("def layer")]
assert functions_in(shown) == functions_in(inspect.getsource(script))

before = project.original()
weight_bytes = sum(w.nbytes for w in jax.tree.leaves(params))
assert round(weight_bytes / 2**20, 1) == 1.4
assert len(before.programs) == 6
assert sum(each.calls for each in before.programs) == 10
assert before.peak_bytes > 25 * weight_bytes
assert round(explained / before.flops, 1) == 0.2

findings = ipyhlo.code_xla(jax.grad(loss))(params, *documents[0]).findings
assert any("one_hot" in finding.source.text for finding in findings if finding.kind == "slow_op")

# What the solutions gain.
solved = {"jax": jax, "jnp": jnp, "np": np, "layer": layer}
for cell in cells:
    if "solution" in cell.metadata.get("tags", ()):
        exec(re.search(r"```python\n(.*?)```", cell.source, re.DOTALL)[1], solved)
first, second, third = (project.measure(solved[name]) for name in ("steady", "lean", "small"))
assert len(third.programs) == 1
assert third.flops < before.flops / 3
assert third.peak_bytes < before.peak_bytes / 5
assert first.flops > before.flops
assert third.flops > second.flops

around_it_all = ipyhlo.code_xla(jax.grad(jax.checkpoint(solved["lean_loss"])))
assert around_it_all(params, *documents[0], np.ones(1024, np.float32)).memory().peak_bytes > before.peak_bytes / 4
