func.func @matmul(%a: $a, %b: $b) -> $sums {
  %zero = arith.constant $zero : $sum_type
  %empty = tensor.empty() : $sums
  %zeros = linalg.fill ins(%zero : $sum_type) outs(%empty : $sums) -> $sums
  %c = linalg.$op indexing_maps = $maps
      ins(%a, %b : $a, $b) outs(%zeros : $sums) -> $sums
  return %c : $sums
}
