func.func @copy(%source: $source) -> $result {
  %empty = tensor.empty() : $result
  %copy = linalg.copy ins(%source : $source) outs(%empty : $result) -> $result
  return %copy : $result
}
