#include "jobs.hpp"

#include <algorithm>
#include <cmath>

namespace tests {
namespace {

using hotloop::view;

constexpr i64 kRows = 300;
constexpr i64 kColumns = 256;
constexpr i64 kFewRows = 24;

}  // namespace

Jobs::Jobs(float value, hl_device device)
    : values_(kRows * kColumns, value),
      ones_(values_.size(), 1),
      results_(values_.size()),
      indices_(kRows * kFewRows),
      table_(view(values_.data(), {kRows, kColumns})) {
  add_filters(value);
  add_distances(value);
  add_arithmetic(value, device);
  add_gradients(value);
}

const hl_array* Jobs::result(std::initializer_list<i64> shape) {
  return &(result_ = view(results_.data(), shape));
}

void Jobs::add_filters(float value) {
  for (const hl_method method : {HL_METHOD_DIRECT, HL_METHOD_SEPARABLE, HL_METHOD_FFT}) {
    jobs_.push_back(
        {"correlate", 25 * value, [this, method](const hl_options* options) {
           const hl_array weights = view(ones_.data(), {5, 5});
           hotloop::FilterOptions filter;
           filter.method = method;
           return hl_correlate(&table_, &weights, &filter, result({kRows, kColumns}), options);
         }});
  }
  jobs_.push_back(
      {"median_filter", value, [this](const hl_options* options) {
         const hotloop::RankOptions rank(6);
         return hl_median_filter(&table_, nullptr, &rank, result({kRows, kColumns}), options);
       }});
  jobs_.push_back(
      {"gaussian_filter", value, [this](const hl_options* options) {
         const hotloop::GaussianOptions gaussian(1);
         return hl_gaussian_filter(&table_, &gaussian, result({kRows, kColumns}), options);
       }});
}

void Jobs::add_distances(float value) {
  const hl_array few = view(ones_.data(), {kFewRows, kColumns});
  const hl_array one = view(ones_.data(), {kColumns});
  const float euclidean = (value - 1) * std::sqrt(float{kColumns});
  jobs_.push_back({"paired_distances", euclidean, [this, one](const hl_options* options) {
                     hotloop::Metric weighted;
                     weighted.w = &one;
                     return hl_paired_distances(&table_, &one, &weighted, result({kRows}), options);
                   }});
  jobs_.push_back({"cdist", euclidean, [this, few](const hl_options* options) {
                     return hl_cdist(&table_, &few, nullptr, result({kRows, kFewRows}), options);
                   }});
  jobs_.push_back({"pdist", 0, [this](const hl_options* options) {
                     const hl_array rows = view(values_.data(), {kRows, 8});
                     const hotloop::Metric packed("jaccard");
                     return hl_pdist(&rows, &packed, result({kRows * (kRows - 1) / 2}), options);
                   }});
  jobs_.push_back(
      {"knn", euclidean, [this, few](const hl_options* options) {
         const hl_array indices = view(indices_.data(), {kFewRows, 3});
         return hl_knn(&few, &table_, 3, nullptr, result({kFewRows, 3}), &indices, options);
       }});
  jobs_.push_back({"radius_neighbors", euclidean, [this](const hl_options* options) {
                     const hl_array queries = view(ones_.data(), {2, kColumns});
                     const hl_array offsets = view(indices_.data(), {3});
                     const hl_array indices = view(indices_.data() + 3, {2 * kRows});
                     return hl_radius_neighbors(&queries, &table_, 1e4, nullptr, 0, &offsets,
                                                result({2 * kRows}), &indices, options);
                   }});
  jobs_.push_back(
      {"index", euclidean, [this, few](const hl_options* options) {
         hl_index* index = nullptr;
         int status = hl_index_create(&table_, nullptr, &index, options);
         const hl_array indices = view(indices_.data(), {kFewRows, 3});
         if (status == HL_OK)
           status = hl_index_knn(index, &few, 3, 0, result({kFewRows, 3}), &indices, options);
         hl_index_free(index);
         return status;
       }});
}

void Jobs::add_gradients(float value) {
  jobs_.push_back({"correlate_gradient", 9 * value, [this](const hl_options* options) {
                     const hl_array weights = view(ones_.data(), {3, 3});
                     const hotloop::FilterOptions filter(HL_BORDER_WRAP);
                     return hl_correlate_gradient(&table_, &weights, &filter, &table_, 0,
                                                  result({kRows, kColumns}), options);
                   }});
  jobs_.push_back({"cdist_gradient", 2 * (1 - value) * kRows, [this](const hl_options* options) {
                     const hl_array few = view(ones_.data(), {kFewRows, kColumns});
                     const hl_array pairs = view(ones_.data(), {kRows, kFewRows});
                     // Its gradient does not depend on the distances.
                     const hotloop::Metric metric("sqeuclidean");
                     return hl_cdist_gradient(&table_, &few, &metric, &pairs, &pairs, 1,
                                              result({kFewRows, kColumns}), options);
                   }});
}

void Jobs::add_arithmetic(float value, hl_device device) {
  jobs_.push_back({"add", 2 * value, [this](const hl_options* options) {
                     return hl_add(&table_, &table_, 0, result({kRows, kColumns}), options);
                   }});
  jobs_.push_back(
      {"image_composite", 1, [this](const hl_options* options) {
         const hl_array grey = view(ones_.data(), {kRows, kColumns / 4});
         const hl_array colour = view(ones_.data(), {kRows, kColumns / 4, 4});
         return hl_image_composite(&grey, &colour, 1, 2, result({kRows, kColumns / 4, 4}), options);
       }});
  jobs_.push_back({"allocate and copy", value, [this, device](const hl_options* options) {
                     hl_array own = view<float>(nullptr, {kRows, kColumns}, device);
                     int status = hl_allocate(&own, nullptr);
                     if (status == HL_OK) status = hl_copy(&table_, &own, options);
                     if (status == HL_OK)
                       status = hl_copy(&own, result({kRows, kColumns}), options);
                     return std::max(status, hl_free(&own, nullptr));
                   }});
}

int Jobs::run(const Job& job, const hl_options& options) {
  std::ranges::fill(results_, NAN);
  return job.call(&options);
}

testing::AssertionResult Jobs::has_answer(const Job& job) const {
  i64 count = 1;
  for (int axis = 0; axis < result_.ndim; ++axis) count *= result_.shape[axis];
  for (i64 cell = 0; cell < count; ++cell) {
    if (std::abs(results_[cell] - job.answer) <= 1e-5F * std::abs(job.answer)) continue;
    return testing::AssertionFailure()
           << job.name << " gave " << results_[cell] << " at " << cell << ", not " << job.answer;
  }
  return testing::AssertionSuccess();
}

}  // namespace tests
