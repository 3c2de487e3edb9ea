// The C interface of the searches, on the device's own memory and between guards.
#include <algorithm>
#include <array>

#include "support.hpp"

namespace tests {
namespace {

using hotloop::Self;
using Neighbours = std::vector<std::pair<float, i64>>;

struct Problem {
  Problem(hl_device device, std::mt19937& random, std::array<i64, 3> shape, Layout layout)
      : queries(device, shape[0], shape[2], layout), data(device, shape[1], shape[2], layout) {
    queries.fill(random, 0, 40);
    data.fill(random, 0, 40);
  }

  // All rows but the query's own number, in order. Squares of whole numbers are exact.
  [[nodiscard]] Neighbours others_of(i64 query) const {
    Neighbours all;
    for (i64 row = 0; row < data.view.shape[0]; ++row) {
      float square = 0;
      for (i64 k = 0; k < data.view.shape[1]; ++k)
        square +=
            (queries.at(query, k) - data.at(row, k)) * (queries.at(query, k) - data.at(row, k));
      if (row != query) all.emplace_back(square, row);
    }
    std::ranges::sort(all);
    return all;
  }

  Matrix<float> queries, data;
};

Neighbours zipped(const std::vector<float>& distances, const std::vector<i64>& indices, i64 first,
                  i64 end) {
  Neighbours all;
  for (i64 j = first; j < end; ++j) all.emplace_back(distances[j], indices[j]);
  return all;
}

class Searches : public OnEachDevice {
 protected:
  void check(std::array<i64, 3> shape, Layout layout, const std::string& method) {
    constexpr i64 kCount = 5;
    const Problem problem(device, random, shape, layout);
    const hotloop::Metric metric("sqeuclidean");
    const hotloop::Options options(GetParam().starts_with("cpu") ? "cpu" : nullptr);
    const hotloop::Index index(problem.data.view, metric, options);
    hl_plan plan;
    hl_plan_init(&plan, sizeof plan);
    hotloop::Options dry = options;
    dry.plan = &plan;
    hotloop::check(
        hl_knn(&problem.queries.view, &problem.data.view, kCount, &metric, nullptr, nullptr, &dry));
    EXPECT_EQ(plan.method, method);

    const float radius = problem.others_of(0)[kCount].first;
    for (const bool has_index : {false, true}) {
      Matrix<float> distances(device, shape[0], kCount, for_output(layout));
      Matrix<i64> indices(device, shape[0], kCount, for_output(layout));
      has_index
          ? index.knn(problem.queries.view, kCount, distances.view, indices.view, Self::exclude)
          : hotloop::knn_exclude_self(problem.queries.view, problem.data.view, kCount,
                                      distances.view, indices.view, metric, options);

      Matrix<i64> offsets(device, 1, shape[0] + 1, for_output(layout));
      const auto search = [&](const hl_array* near, const hl_array* rows) {
        has_index ? index.radius_neighbors(problem.queries.view, radius, vector_of(offsets.view),
                                           near, rows, Self::exclude)
                  : hotloop::radius_neighbors(problem.queries.view, problem.data.view, radius,
                                              vector_of(offsets.view), near, rows, Self::exclude,
                                              metric, options);
      };
      search(nullptr, nullptr);
      const std::vector<i64> starts = offsets.fetch();
      Matrix<float> near(device, 1, starts.back(), for_output(layout));
      Matrix<i64> rows(device, 1, starts.back(), for_output(layout));
      const hl_array vectors[] = {vector_of(near.view), vector_of(rows.view)};
      search(&vectors[0], &vectors[1]);
      EXPECT_EQ(offsets.fetch(), starts);
      distances.fetch(), indices.fetch(), near.fetch(), rows.fetch();
      for (const i64 query : {i64{0}, shape[0] / 2, shape[0] - 1}) {
        Neighbours expected = problem.others_of(query);
        EXPECT_EQ(zipped(distances.values, indices.values, query * kCount, (query + 1) * kCount),
                  Neighbours(expected.begin(), expected.begin() + kCount));
        std::erase_if(expected, [&](const auto& it) { return it.first > radius; });
        EXPECT_EQ(zipped(near.values, rows.values, starts[query], starts[query + 1]), expected);
      }
    }
  }

  [[nodiscard]] bool is_gpu() const {
    hl_device_info info;
    hl_device_info_init(&info, sizeof info);
    hotloop::check(hl_device_describe(device, &info));
    return info.is_gpu != 0;
  }
};

TEST_P(Searches, OfEveryPairWriteEachOutputAndNothingElse) {
  for (const Layout layout : kLayouts) {
    check({2, 70, 21}, layout, "rows");
    check({9, 131, 21}, layout, "tiles");
  }
}

TEST_P(Searches, ByTheScreenWriteEachOutputAndNothingElse) {
  for (const Layout layout : {Layout::dense, Layout::padded}) {
    check({is_gpu() ? 7001 : 35, is_gpu() ? 16'001 : 1801, 21}, layout, "screen");
    if (is_gpu()) check({19, 120'001, 260}, layout, "screen");
  }
}

TEST_P(Searches, ByTheTreeWriteEachOutputAndNothingElse) {
  for (const Layout layout : {Layout::dense, Layout::upside_down})
    check({is_gpu() ? 33'001 : 515, is_gpu() ? 31'001 : 2501, 3}, layout, "tree");
}

TEST_P(Searches, RefuseOutputsOfTheWrongLength) {
  const Problem problem(device, random, {9, 20, 3}, Layout::dense);
  const Matrix<i64> offsets(device, 1, 10, Layout::dense);
  const Matrix<float> near(device, 1, 179, Layout::dense);
  const hl_array vectors[] = {vector_of(offsets.view), vector_of(near.view)};
  EXPECT_EQ(hl_radius_neighbors(&problem.queries.view, &problem.data.view, 1e9, nullptr, 0,
                                &vectors[0], &vectors[1], nullptr, nullptr),
            HL_ERROR_VALUE);
  EXPECT_STREQ(hl_last_error(),
               "radius_neighbors: distances has shape (179,) but the result has shape (180,)");
  EXPECT_EQ(hl_index_knn(nullptr, &problem.queries.view, 1, 0, nullptr, nullptr, nullptr),
            HL_ERROR_VALUE);
  EXPECT_EQ(hl_index_free(nullptr), HL_OK);
}

INSTANTIATE_TEST_SUITE_P(On, Searches, testing::ValuesIn(OnEachDevice::names()),
                         [](const auto& device) { return device.param; });

}  // namespace
}  // namespace tests
