"""Custom call targets and custom partitioners that were registered in the kernel work in the worker."""

import ctypes
import shutil
import subprocess
import threading

import jax
import pytest

import ipyhlo
from programs import assert_same, doubling, ramp, sharded

SOURCE = """
#include "xla/ffi/api/ffi.h"
namespace ffi = xla::ffi;
static ffi::Error Triple(ffi::Buffer<ffi::F32> in, ffi::ResultBuffer<ffi::F32> out) {
  for (size_t i = 0; i < in.element_count(); ++i) out->typed_data()[i] = 3 * in.typed_data()[i];
  return ffi::Error::Success();
}
XLA_FFI_DEFINE_HANDLER(kTriple, Triple, ffi::Ffi::Bind().Arg<ffi::Buffer<ffi::F32>>().Ret<ffi::Buffer<ffi::F32>>());
extern "C" void* handler() { return reinterpret_cast<void*>(kTriple); }  // which has no exported name
"""


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    if not shutil.which("g++"):
        pytest.skip("no g++")
    path = tmp_path_factory.mktemp("ffi") / "triple.so"
    command = ["g++", "-w", "-std=c++17", "-shared", "-fPIC", "-I", jax.ffi.include_dir(), "-xc++", "-", "-o", path]
    subprocess.run(command, input=SOURCE, text=True, check=True)
    return path


def registered(name, path):
    handler = ctypes.CDLL(path).handler
    handler.restype = ctypes.c_void_p
    jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(handler()), platform="cpu")
    return lambda x: jax.ffi.ffi_call(name, jax.ShapeDtypeStruct(x.shape, x.dtype))(x) + 1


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
