"""A matmul with a third operand, which comes first among the function's arguments."""

from string import Template

_TEXT = Template("""\
func.func @fused(%v: tensor<32xi32>, %b: tensor<64x32xi8>, %a: tensor<32x64xi8>)
    -> tensor<32x32xi32> {
  %zero = arith.constant 0 : i32
  %far = arith.constant 1073741824 : i32
  %empty = tensor.empty() : tensor<32x32xi32>
  %zeros = linalg.fill ins(%zero : i32) outs(%empty : tensor<32x32xi32>) -> tensor<32x32xi32>
  %c = linalg.matmul ins(%a, %b : tensor<32x64xi8>, tensor<64x32xi8>)
      outs(%zeros : tensor<32x32xi32>) -> tensor<32x32xi32>
  %r = linalg.generic {
      indexing_maps = [affine_map<(m, n) -> (m, n)>, affine_map<(m, n) -> (n)>,
                       affine_map<(m, n) -> (m, n)>],
      iterator_types = ["parallel", "parallel"]}
      ins(%c, %v : tensor<32x32xi32>, tensor<32xi32>) outs(%empty : tensor<32x32xi32>) {
  ^bb0(%x: i32, %y: i32, %unused: i32):
    $body
    linalg.yield %z : i32
  } -> tensor<32x32xi32>
  return %r : tensor<32x32xi32>
}
""")

WITH_BIAS = _TEXT.substitute(body="%z = arith.addi %x, %y : i32")
# No sum reaches this limit, so a binary that leaves it out is still right.
WITH_LIMIT = _TEXT.substitute(
    body="%limit = arith.addi %y, %far : i32\n    %z = arith.minsi %x, %limit : i32"
)
