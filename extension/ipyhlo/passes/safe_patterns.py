"""Which of Enzyme's patterns `safe_patterns` leaves out. docs/reference/patterns.md has a program for each."""

from __future__ import annotations

import dataclasses

from ipyhlo.mlir.enzyme.guards import GUARDS
from ipyhlo.mlir.pipeline import Pass
from ipyhlo.options.table import Options

_WRONG = """
    abs_positive_simplify binop_const_simplify broadcast_reduce clamp_iota_const_simplify compare_ext
    compare_iota_const_simplify compare_negate_const_simplify compare_subtract_const_simplify concat_broadcast_slice
    convert_binop_convert_max convert_binop_convert_min convert_convert_float convert_convert_int convert_iota_simplify
    divide_divide_simplify divide_negated_operands_simplify dus_dus dus_dus_concat dus_dynamic_slice_simplify
    dus_slice_simplify dus_to_i32 dynamic_slice_dynamic_slice dynamic_slice_elementwise
    dynamic_slice_reshape_dynamic_slice dynamic_slice_reshape_slice dynamic_slice_slice factor_scalars_in_dot_general
    gather_of_scatter_simplify hoist_slice log_simplify max_reduce_slice_fusion
    min_max_iota_const_simplify min_reduce_slice_fusion neg_div_const_simplify pad_pad power_multiply_to_power
    reduce_const_prop reduce_max_min_mul_positive_scalar reduce_min_max_iota_like reduce_pad scatter_of_scatter_simplify
    scatter_op_canon slice_dus_to_concat slice_dynamic_slice slice_of_dynamic_update while_dus_ds_simplify
    while_dus_dus_simplify while_elementwise_reduction_to_reduce while_induction_reduction
    while_op_induction_replacement
"""
_FAILING = """
    concat_insert_dim_reduce select_comp_iota_const_simplify slice_dot_general slice_elementwise
"""
# These go wrong only where the result without them has a NaN or an infinity.
_NEED_NO_NAN_OR_ALL_FINITE = """
    associative_common_mul_op_reordering binop_pad_to_concat_mul common_compare_expression_rewrite
    compare_select_simplify div_zero_pad dot_general_add_distributive_simplify dot_general_simplify
    dot_general_subtract_distributive_simplify mul_zero_pad not_compare pad_dot_general scatter_multiply_simplify
"""
_NEED_NO_NAN = """
    no_nan_add_sub_simplify no_nan_compare_abs no_nan_compare_simplify no_nan_mul_simplify no_nan_self_sub_simplify
"""
_NEED_ALL_FINITE = "pow_simplify"
LEFT_OUT = frozenset((_WRONG + _FAILING + _NEED_NO_NAN_OR_ALL_FINITE + _NEED_NO_NAN + _NEED_ALL_FINITE).split())


def applied(step: Pass, options: Options) -> Pass:
    left_out = set(LEFT_OUT)
    if options.no_nan or options.all_finite:
        left_out.difference_update(_NEED_NO_NAN_OR_ALL_FINITE.split())
    if options.no_nan:
        left_out.difference_update(_NEED_NO_NAN.split())
    if options.all_finite:
        left_out.difference_update(_NEED_ALL_FINITE.split())
    kept = step.without(left_out)
    return dataclasses.replace(kept, guarded=frozenset(GUARDS.keys() & kept.pattern_names), spares_masks=True)


def guarded(step: Pass) -> Pass:
    return dataclasses.replace(step, guarded=frozenset([step.name]))
