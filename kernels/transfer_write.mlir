#each = affine_map<(i) -> (i)>
!indices = tensor<${length}xi32>

// The scatter runs in the order of the stream, so the last write to an address stays.
func.func @transfer(%dense: $source) -> $result {
  %no_indices = tensor.empty() : !indices
  %computed, %addresses = linalg.generic {indexing_maps = [#each, #each], iterator_types = ["parallel"]}
      outs(%no_indices, %no_indices : !indices, !indices) {
  ^bb0(%no_element: i32, %no_address: i32):
    %step = linalg.index 0 : index
    %element = affine.apply $through_l2(%step)
    %address = affine.apply $in_dram(%step)
    %narrow_element = arith.index_cast %element : index to i32
    %narrow_address = arith.index_cast %address : index to i32
    linalg.yield %narrow_element, %narrow_address : i32, i32
  } -> (!indices, !indices)
  // Where IREE sees how an index is computed, it can take short runs for one contiguous load.
  %elements = util.optimization_barrier %computed : !indices
  %no_values = tensor.empty() : $source
  %values = linalg.generic {indexing_maps = [#each, #each], iterator_types = ["parallel"]}
      ins(%elements : !indices) outs(%no_values : $source) {
  ^bb0(%narrow: i32, %unused: $dtype):
    %element = arith.index_cast %narrow : i32 to index
    %value = tensor.extract %dense[%element] : $source
    linalg.yield %value : $dtype
  } -> $source
  %zero = arith.constant $zero : $dtype
  %empty = tensor.empty() : $result
  %zeros = linalg.fill ins(%zero : $dtype) outs(%empty : $result) -> $result
  %dram = iree_linalg_ext.scatter dimension_map = [0] unique_indices(false)
      ins(%values, %addresses : $source, !indices) outs(%zeros : $result) {
  ^bb0(%new: $dtype, %old: $dtype):
    iree_linalg_ext.yield %new : $dtype
  } -> $result
  return %dram : $result
}
