// The slice after a full sort, of the values and the indices at once.
#include "include/permute.cuh"

// A row's first k elements make `parts` stretches of 32 V, and a warp copies one of them.
template <int V, class Open> DEVICE void copy_first_k(Open open, u64 rows, u32 parts, int k) {
  u64 warp = (u64(blockIdx.x) * blockDim.x + threadIdx.x) / kWarp, row_number = warp / parts;
  if (row_number >= rows) return;
  BlockTeam<V> team{k, int(warp - row_number * parts) * kWarp * V};
  open(row_number).for_each_column([&](auto in, auto out) {
    BitsOf<sizeof(in[0])> values[V];
    team.for_each([&](int v) { values[v] = in[team.position(v)]; });
    team.for_each([&](int v) { out[team.position(v)] = values[v]; });
  });
}
