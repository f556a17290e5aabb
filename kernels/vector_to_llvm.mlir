// Does the work of convert-vector-to-llvm where iree-opt does not have that pass.
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op {transform.consumed}) {
    transform.apply_patterns to %root {
      transform.apply_patterns.vector.lower_broadcast
      transform.apply_patterns.vector.lower_contraction
      transform.apply_patterns.vector.lower_masks
      transform.apply_patterns.vector.lower_shape_cast
      transform.apply_patterns.vector.lower_transpose
      transform.apply_patterns.vector.lower_transfer max_transfer_rank = 1
    } : !transform.any_op
    // In generic form, since its custom form differs between releases of MLIR.
    "transform.apply_conversion_patterns"(%root) <{
      legal_dialects = ["llvm", "arith", "memref"],
      legal_ops = ["builtin.unrealized_conversion_cast"],
      partial_conversion
    }> ({
      transform.apply_conversion_patterns.vector.vector_to_llvm
    }, {
      transform.apply_conversion_patterns.memref.memref_to_llvm_type_converter
    }) : (!transform.any_op) -> ()
    transform.yield
  }
}
