func.func @matmul(%a: $a, %b: $b) -> $result {
  %zero = arith.constant $zero : $sum_type
  %empty = tensor.empty() : $sums
  %zeros = linalg.fill ins(%zero : $sum_type) outs(%empty : $sums) -> $sums
  %sums = linalg.$op indexing_maps = $maps
      ins(%a, %b : $a, $b) outs(%zeros : $sums) -> $sums
  %c = arith.$narrow %sums : $sums to $result
  return %c : $result
}
