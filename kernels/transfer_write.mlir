#each = affine_map<(i) -> (i)>
!addresses = tensor<${length}xi32>

// The scatter runs in the order of the stream, so the last write to an address stays.
func.func @transfer(%dense: $source) -> $result {
  %no_values = tensor.empty() : $source
  %no_addresses = tensor.empty() : !addresses
  %values, %addresses = linalg.generic {indexing_maps = [#each, #each], iterator_types = ["parallel"]}
      outs(%no_values, %no_addresses : $source, !addresses) {
  ^bb0(%no_value: $dtype, %no_address: i32):
    %step = linalg.index 0 : index
    %element = affine.apply $through_l2(%step)
    %value = tensor.extract %dense[%element] : $source
    %address = affine.apply $in_dram(%step)
    %narrow = arith.index_cast %address : index to i32
    linalg.yield %value, %narrow : $dtype, i32
  } -> ($source, !addresses)
  %zero = arith.constant $zero : $dtype
  %empty = tensor.empty() : $result
  %zeros = linalg.fill ins(%zero : $dtype) outs(%empty : $result) -> $result
  %dram = iree_linalg_ext.scatter dimension_map = [0] unique_indices(false)
      ins(%values, %addresses : $source, !addresses) outs(%zeros : $result) {
  ^bb0(%new: $dtype, %old: $dtype):
    iree_linalg_ext.yield %new : $dtype
  } -> $result
  return %dram : $result
}
