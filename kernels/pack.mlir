func.func @pack(%plain: $source) -> $result {
  %empty = tensor.empty() : $result
  %packed = linalg.pack %plain
      $tiling
      into %empty : $source -> $result
  return %packed : $result
}
