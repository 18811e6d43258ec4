import jax
import jax.numpy as jnp
import pytest

import gpt2
import ipyhlo
from ipyhlo.stages import table
from ipyhlo_widgets.glossaries import glossary


def test_every_op_of_a_transformer_has_its_sentence_in_each_language():
    function, arguments = gpt2.train_step(1)
    compilation = ipyhlo.code_xla(function)(*arguments)._compilation
    for stage in ("jaxpr", "stablehlo", "hlo"):
        final = compilation.final(table.named(stage))
        assert len(final.op_counts) > 20
        assert [name for name in final.op_counts if not glossary.of_op(name, final.language)] == []


@pytest.mark.parametrize(
    ("name", "language", "said"),
    [
        ("add", "hlo", "elementwise"),
        ("add", "asm", "Integer"),
        ("add.rn.f32", "asm", "Adds"),
        ("vfmadd213ps", "asm", "a vector of float32"),
        ("vmulsd", "asm", "one float64"),
        ("LDG.E.128", "sass", "main memory"),
        ("LDGSTS.E", "sass", "background"),
        ("getelementptr", "llvm", "address"),
        ("llvm.load", "mlir", "Reads"),
    ],
)
def test_machine_code_has_sentences_of_its_own(name, language, said):
    assert said in glossary.of_op(name, language)


def test_most_instructions_of_a_real_kernel_have_a_sentence():
    run = ipyhlo.code_native(lambda x: jax.nn.gelu(x) / jnp.exp(x.T))(jnp.ones((99, 99)))
    for stage, language in (("llvm", "llvm"), ("native", "asm")):
        counts = run.steps(stage)[0].op_counts
        assert sum(n for name, n in counts.items() if glossary.of_op(name, language)) > 0.95 * sum(counts.values())
