"""Custom call targets, partitioners and HLO passes that were registered in the kernel work in the worker."""

import contextlib
import ctypes
import shutil
import subprocess
import threading

import jax
import pytest
from jax.extend import xla

import ipyhlo
from ipyhlo.jaxlib_private import bindings
from programs import assert_same, doubling, needs_cuda, python, ramp, sharded

SOURCE = """
#include "xla/ffi/api/ffi.h"
namespace ffi = xla::ffi;
static ffi::Error Triple(ffi::Buffer<ffi::F32> in, ffi::ResultBuffer<ffi::F32> out) {
  for (size_t i = 0; i < in.element_count(); ++i) out->typed_data()[i] = 3 * in.typed_data()[i];
  return ffi::Error::Success();
}
XLA_FFI_DEFINE_HANDLER(kTriple, Triple, ffi::Ffi::Bind().Arg<ffi::Buffer<ffi::F32>>().Ret<ffi::Buffer<ffi::F32>>());
extern "C" void* handler() { return reinterpret_cast<void*>(kTriple); }  // which has no exported name

struct State { static ffi::TypeId id; float factor; };
ffi::TypeId State::id = {};
static auto kInfo = ffi::MakeTypeInfo<State>();
static ffi::ErrorOr<std::unique_ptr<State>> Make() { return std::make_unique<State>(State{5}); }
static ffi::Error Scale(State* state, ffi::Buffer<ffi::F32> in, ffi::ResultBuffer<ffi::F32> out) {
  for (size_t i = 0; i < in.element_count(); ++i) out->typed_data()[i] = state->factor * in.typed_data()[i];
  return ffi::Error::Success();
}
XLA_FFI_DEFINE_HANDLER(kMake, Make, ffi::Ffi::BindInstantiate());
XLA_FFI_DEFINE_HANDLER(
    kScale, Scale, ffi::Ffi::Bind().Ctx<ffi::State<State>>().Arg<ffi::Buffer<ffi::F32>>().Ret<ffi::Buffer<ffi::F32>>());
extern "C" void* instantiate() { return reinterpret_cast<void*>(kMake); }
extern "C" void* execute() { return reinterpret_cast<void*>(kScale); }
extern "C" void* type_id() { return &State::id; }
extern "C" void* type_info() { return &kInfo; }
"""


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    if not shutil.which("g++"):
        pytest.skip("no g++")
    path = tmp_path_factory.mktemp("ffi") / "triple.so"
    command = ["g++", "-w", "-std=c++17", "-shared", "-fPIC", "-I", jax.ffi.include_dir(), "-xc++", "-", "-o", path]
    subprocess.run(command, input=SOURCE, text=True, check=True)
    return path


def capsule(path, name):
    function = getattr(ctypes.CDLL(path), name)
    function.restype = ctypes.c_void_p
    return jax.ffi.pycapsule(function())


def calling(name):
    return lambda x: jax.ffi.ffi_call(name, jax.ShapeDtypeStruct(x.shape, x.dtype))(x) + 1


def registered(name, path, platform="cpu"):
    jax.ffi.register_ffi_target(name, capsule(path, "handler"), platform=platform)
    return calling(name)


def test_a_target_for_the_platform_host_runs(library):
    assert_same(ipyhlo.code_xla(registered("on_host", library, "Host"))(ramp(3)).execute(), ramp(3) * 3 + 1)


@needs_cuda
@pytest.mark.parametrize("platform", ["CUDA", "gpu"])
def test_a_target_for_a_gpu_compiles(library, platform):
    run = ipyhlo.code_xla(registered(f"on_{platform}", library, platform), target="h100")(ramp(3))
    assert run.failure is None


def test_a_target_with_a_state_brings_its_type(library):
    jax.ffi.register_ffi_type("scale_state", {name: capsule(library, name) for name in ("type_id", "type_info")})
    jax.ffi.register_ffi_target("scale", {name: capsule(library, name) for name in ("instantiate", "execute")})
    assert_same(ipyhlo.code_xla(calling("scale"))(ramp(3)).execute(), jax.jit(calling("scale"))(ramp(3)))


def test_an_ffi_target_compiles_and_runs(library):
    function = registered("triple", library)
    run = ipyhlo.code_hlo(function)(ramp(3))
    assert_same(run.execute(), jax.jit(function)(ramp(3)))
    assert run.failure is None and not run.blame().differs
    assert_same(ipyhlo.code_ir(run.text()).execute(ramp(3)), ramp(3) * 3 + 1)


def test_a_target_whose_library_is_gone_is_named_and_works_in_the_kernel(library, tmp_path):
    function = registered("gone", shutil.copy(library, tmp_path / "gone.so"))
    (tmp_path / "gone.so").unlink()
    run = ipyhlo.code_xla(function)(ramp(3))
    assert "'gone'" in run.failure.message and "isolate=false" in run.failure.message
    assert_same(run.with_options(isolate=False).execute(), ramp(3) * 3 + 1)
    assert not run.with_options(isolate=False).blame().differs


@pytest.mark.parametrize("optimize", [False, True])
def test_a_custom_partitioner_compiles_and_runs(optimize):
    function, x = doubling(), sharded(ramp(64), ("x", "y"))
    run = ipyhlo.code_xla(function, optimize=optimize)(x)
    assert run.failure is None and run.collectives == []
    assert_same(run.execute(), jax.jit(function)(x))


def test_a_partitioner_that_cannot_be_sent_is_named_and_works_in_the_kernel():
    lock, x = threading.Lock(), sharded(ramp(64), ("x", "y"))
    run = ipyhlo.code_xla(doubling(lambda: lock.locked()))(x)
    assert "doubling.<locals>.partition" in run.failure.message and "isolate=false" in run.failure.message
    assert_same(run.with_options(isolate=False).execute(), x / 3 * 2, rtol=1e-6)


def test_an_error_in_a_partitioner_is_put_on_the_pass_that_calls_it():
    run = ipyhlo.code_xla(doubling(lambda: 1 / 0))(sharded(ramp(64), ("x", "y")))
    assert run.failure.pass_name == "spmd-partitioning" and "ZeroDivisionError" in run.failure.message


def sevens_to_nines(serialized):
    text = bindings._hlo.HloModule.from_serialized_hlo_module_proto(serialized).to_string()
    return bindings.hlo_from_text(text.replace("constant(7)", "constant(9)")).as_serialized_hlo_module_proto()


@contextlib.contextmanager
def hlo_pass(function=sevens_to_nines):
    xla.register_hlo_module_transformation(function, name="sevens", platforms="cpu")
    try:
        yield
    finally:
        xla.clear_hlo_module_transformation("sevens", platforms="cpu")


def test_an_hlo_pass_runs_in_just_the_runs_that_were_traced_under_it():
    x = ramp(3)
    with hlo_pass():
        run, expected = ipyhlo.code_xla(lambda v: v + 7)(x), jax.jit(lambda v: v + 7)(x)
    assert_same(expected, x + 9)
    assert_same(run.execute(), expected)
    assert_same(ipyhlo.code_xla(lambda v: v + 7)(x).execute(), x + 7)


def test_a_capture_says_which_hlo_pass_it_no_longer_has():
    x = ramp(3)
    with hlo_pass(), ipyhlo.capture() as compiles:
        expected = jax.jit(lambda v: v + 7)(x)
        assert_same(ipyhlo.code_ir(compiles[0]).execute(x), expected)
    assert "Departs from jax.jit: without the HLO pass sevens" in compiles[0].run.summary


def test_an_hlo_pass_that_cannot_be_sent_is_named():
    lock = threading.Lock()
    with hlo_pass(lambda serialized: lock.locked() or None):
        run = ipyhlo.code_xla(lambda v: v + 7)(ramp(3))
    assert "The HLO pass 'sevens' cannot be sent to a worker" in run.failure.message


@pytest.mark.skipif(jax.__version_info__ < (0, 12), reason="this JAX calls a pass on a thread of its own")
def test_an_hlo_pass_from_before_the_import_is_refused_by_name():
    script = """
        from jax.extend import xla
        def early(serialized):
            return None
        xla.register_hlo_module_transformation(early, name="early")
        import ipyhlo, numpy as np
        print(ipyhlo.code_xla(lambda v: v + 7)(np.ones(3)).failure.message)
    """
    assert "The HLO pass early was registered with JAX before" in python(script).communicate(timeout=300)[0]
