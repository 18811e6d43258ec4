"""The names of known passes. MLIR cannot list its own, so the worker tries these to see which this install has.

The list feeds suggestions and the explorer's menu. A pipeline string may name any registered pass, listed or not.
"""

_NAMES = """
    canonicalize control-flow-sink cse inline loop-invariant-code-motion loop-invariant-subset-hoisting
    remove-dead-values sccp strip-debuginfo symbol-dce symbol-privatize topological-sort

    chlo-legalize-to-high-level-mhlo chlo-legalize-to-hlo chlo-legalize-to-stablehlo hlo-legalize-to-stablehlo
    mhlo-collapse-elementwise-map mhlo-flatten-tuple mhlo-legalize-dot-to-dot-general
    mhlo-legalize-einsum-to-dot-general mhlo-legalize-torch-index-select-to-gather
    mhlo-legalize-trigonometric-to-approximation mhlo-sink-constants-to-control-flow

    sdy-add-data-flow-edges sdy-aggressive-propagate sdy-apply-sharding-constraints sdy-basic-propagate
    sdy-close-shardings sdy-constant-or-scalar-merger sdy-constant-or-scalar-splitter sdy-convert-global-to-local
    sdy-drop-sharding-rules sdy-export-pipeline sdy-import-pipeline sdy-inline-meshes sdy-insert-explicit-reshards
    sdy-lift-inlined-meshes sdy-manual-axes-cleanup sdy-op-priority-propagate sdy-optimize-collectives
    sdy-populate-op-sharding-rules sdy-propagation-pipeline sdy-remove-sharding-groups sdy-remove-size-one-axes
    sdy-reshard-to-collectives sdy-sharding-constraint-to-reshard sdy-sink-data-flow-edges
    sdy-user-priority-propagate

    stablehlo-aggressive-folder stablehlo-aggressive-simplification stablehlo-canonicalize-dynamism
    stablehlo-check-shape-assertions stablehlo-compatibility-expander stablehlo-complex-math-expander
    stablehlo-convert-to-signless stablehlo-legalize-composite-to-call stablehlo-legalize-deprecated-ops
    stablehlo-legalize-qdq-to-quantized-op stablehlo-legalize-quant-to-math stablehlo-legalize-quantized-op-to-qdq
    stablehlo-legalize-to-hlo stablehlo-legalize-to-linalg stablehlo-legalize-to-vhlo stablehlo-refine-shapes
    stablehlo-wrap-in-composite vhlo-legalize-to-stablehlo

    arith-raise auto-batching drop-unsupported-attributes enzyme enzyme-batch enzyme-hlo-opt enzyme-hlo-unroll
    enzyme-simplify-math lower-enzymexla-math lower-enzymexla-ml mark-func-memory-effects optimize-communication
    remove-unnecessary-enzyme-ops
"""
CANDIDATES = tuple(_NAMES.split())
