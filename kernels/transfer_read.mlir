func.func @transfer(%dram: $source) -> $result {
  %empty = tensor.empty() : $result
  %dense = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
      outs(%empty : $result) {
  ^bb0(%unused: $dtype):
    %element = linalg.index 0 : index
    %step = affine.apply $through_l2(%element)
    %address = affine.apply $in_dram(%step)
    %value = tensor.extract %dram[%address] : $source
    linalg.yield %value : $dtype
  } -> $result
  return %dense : $result
}
