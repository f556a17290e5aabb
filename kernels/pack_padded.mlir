func.func @pack(%plain: $source) -> $result {
  %padding = arith.constant $padding : $dtype
  %empty = tensor.empty() : $result
  %packed = linalg.pack %plain padding_value(%padding : $dtype)
      $tiling
      into %empty : $source -> $result
  return %packed : $result
}
