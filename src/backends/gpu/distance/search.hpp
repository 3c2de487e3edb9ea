// What the GPUs' searches share: comparing every pair, the screen and the tree.
#pragma once

#include "backends/gpu/distance/launch.hpp"

namespace hl::gpu {

// A NearestPlan, or if k is 0 a WithinPlan.
struct SearchJob : SearchPlan {
  i64 k;
  i64 earlier_rows;
  Address indices{};
  i64 indices_step = 0;
  double radius = 0;
  FoundList found{};
  i64 earlier_queries = 0;
  bool excludes_self = false;

  // The same search for some of the queries, in some of the rows.
  [[nodiscard]] SearchJob part(i64 query, i64 queries, i64 row, i64 rows) const;

  // Tells a kernel where the neighbours go, and the radius.
  void aim(DistanceLaunch& launch) const;
};

// These compare every pair. With failed queries, `gathered` has their rows.
void search_all_nearest(GpuBackend& backend, const SearchJob& job, Context& context,
                        const CdistPlan& gathered, Failed failed);
void search_all_within(GpuBackend& backend, const SearchJob& job, Context& context,
                       const CdistPlan& gathered, Failed failed);

// Merges dense lists of k for `queries` queries into the job's outputs.
void merge_into(GpuBackend& backend, const SearchJob& job, Address distances, Address indices,
                i64 queries, Failed failed, Context& context);

// A shortcut needs table_bytes, and query_bytes for each query that it searches at once. It writes
// over the job's outputs, and adds the queries that defeat it to `failed`. `earlier` is the job
// whose outputs hold the neighbours among earlier rows.
i64 screen_table_bytes(const CdistPlan& data);
i64 screen_query_bytes(const SearchJob& job);
void build_screen(GpuBackend& backend, const CdistPlan& data, Address table, Context& context);
// Whether the screen can do with no table, and a few bytes for each row.
bool screens_in_place(const GpuBackend& backend, const SearchJob& job);
void search_screen(GpuBackend& backend, const SearchJob& job, const SearchJob& earlier,
                   Address failed, Context& context);

i64 tree_table_bytes(const CdistPlan& data);
i64 tree_query_bytes(const SearchJob& job);
constexpr i64 kTreeSortBytes = 4 * sizeof(i64);  // of scratch memory for each row, to build one
void build_tree(GpuBackend& backend, const CdistPlan& data, Address table, Context& context);
void search_tree(GpuBackend& backend, const SearchJob& job, Address failed, Context& context);

// These serve matrices by products too. See kernels/centring.h and kernels/pairs.h.
i64 centre_bytes(const CdistPlan& data);
void find_centre(GpuBackend& backend, const CdistPlan& data, Address table, Context& context);
DistanceLaunch launch_for_rows(const Measure& measure, Address table, Address rows,
                               CdistShape shape, hl_dtype dtype, i64 pitch);
DistanceLaunch launch_for_pairs(const GpuBackend& backend, const CdistPlan& plan);

}  // namespace hl::gpu
