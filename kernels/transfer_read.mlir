#each = affine_map<(i) -> (i)>
!indices = tensor<${length}xi32>

func.func @transfer(%dram: $source) -> $result {
  %no_addresses = tensor.empty() : !indices
  %computed = linalg.generic {indexing_maps = [#each], iterator_types = ["parallel"]}
      outs(%no_addresses : !indices) {
  ^bb0(%unused: i32):
    %element = linalg.index 0 : index
    %step = affine.apply $through_l2(%element)
    %address = affine.apply $in_dram(%step)
    %narrow = arith.index_cast %address : index to i32
    linalg.yield %narrow : i32
  } -> !indices
  // Where IREE sees how an index is computed, it can take short runs for one contiguous load.
  %addresses = util.optimization_barrier %computed : !indices
  %empty = tensor.empty() : $result
  %dense = linalg.generic {indexing_maps = [#each, #each], iterator_types = ["parallel"]}
      ins(%addresses : !indices) outs(%empty : $result) {
  ^bb0(%narrow: i32, %unused: $dtype):
    %address = arith.index_cast %narrow : i32 to index
    %value = tensor.extract %dram[%address] : $source
    linalg.yield %value : $dtype
  } -> $result
  return %dense : $result
}
