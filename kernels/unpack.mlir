func.func @unpack(%packed: $source) -> $result {
  %empty = tensor.empty() : $result
  %plain = linalg.unpack %packed
      $tiling
      into %empty : $source -> $result
  return %plain : $result
}
