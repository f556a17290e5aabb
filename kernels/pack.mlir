func.func @pack(%plain: $source) -> $result {
  %zero = arith.constant $zero : $dtype
  %empty = tensor.empty() : $result
  %packed = linalg.pack %plain $padding
      $tiling
      into %empty : $source -> $result
  return %packed : $result
}
