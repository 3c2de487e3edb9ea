// hotloop for C++17 and later: the functions of hotloop.h, with typed views and exceptions.
#pragma once

#include <hotloop/hotloop.h>

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <stdexcept>
#include <type_traits>
#include <vector>

namespace hotloop {

class Error : public std::runtime_error {
 public:
  Error(int status, const char* message) : std::runtime_error(message), status_(status) {}
  [[nodiscard]] int status() const noexcept { return status_; }

 private:
  int status_;
};

// Throws Error unless `status`, from any hl_ function, is HL_OK.
inline void check(int status) {
  if (status != HL_OK) throw Error(status, hl_last_error());
}

template <class T>
constexpr hl_dtype dtype_of() {
  static_assert(std::is_arithmetic_v<T> && sizeof(T) <= 8, "hotloop has no dtype for this type");
  constexpr bool is_signed = std::is_signed_v<T>;
  if (std::is_same_v<T, bool>) return HL_BOOL;
  if (std::is_floating_point_v<T>) return sizeof(T) == 4 ? HL_F32 : HL_F64;
  if (sizeof(T) == 1) return is_signed ? HL_I8 : HL_U8;
  if (sizeof(T) == 2) return is_signed ? HL_I16 : HL_U16;
  if (sizeof(T) == 4) return is_signed ? HL_I32 : HL_U32;
  return is_signed ? HL_I64 : HL_U64;
}

// Describes dense, row-major memory, which stays the caller's.
template <class T>
hl_array view(const T* data, std::initializer_list<std::int64_t> shape, hl_device device = {}) {
  hl_array array;
  check(hl_array_init(&array, data, dtype_of<T>(), static_cast<int>(shape.size()), shape.begin()));
  array.device = device;
  return array;
}

inline hl_device find_device(const char* name) {
  hl_device device;
  check(hl_device_find(name, &device));
  return device;
}

struct Options : hl_options {
  Options(const char* device_name = nullptr) : hl_options() {
    hl_options_init(this, sizeof(hl_options));
    device = device_name;
  }
};

struct FilterOptions : hl_filter_options {
  FilterOptions(hl_border mode = HL_BORDER_REFLECT) : hl_filter_options() {
    hl_filter_options_init(this, sizeof(hl_filter_options));
    border = mode;
  }
};

struct GaussianOptions : hl_gaussian_options {
  GaussianOptions(double every_sigma, hl_border mode = HL_BORDER_REFLECT) : hl_gaussian_options() {
    hl_gaussian_options_init(this, sizeof(hl_gaussian_options));
    border = mode;
    for (double& each : sigma) each = every_sigma;
  }
};

struct UniformOptions : hl_uniform_options {
  UniformOptions(int64_t every_length, hl_border mode = HL_BORDER_REFLECT) : hl_uniform_options() {
    hl_uniform_options_init(this, sizeof(hl_uniform_options));
    border = mode;
    for (int64_t& each : length) each = every_length;
  }
};

// The length is that of the box, and is not used with a footprint.
struct RankOptions : hl_rank_options {
  RankOptions(int64_t every_length = 1, hl_border mode = HL_BORDER_REFLECT) : hl_rank_options() {
    hl_rank_options_init(this, sizeof(hl_rank_options));
    border = mode;
    for (int64_t& each : length) each = every_length;
  }
};

struct StencilOptions : hl_stencil_options {
  StencilOptions(int64_t every_length, hl_border mode = HL_BORDER_REFLECT) : hl_stencil_options() {
    hl_stencil_options_init(this, sizeof(hl_stencil_options));
    border = mode;
    for (int64_t& each : length) each = every_length;
  }
};

// Its one result is the last of the nodes, which stay the caller's.
struct Formula : hl_formula {
  explicit Formula(const std::vector<hl_node>& all) : hl_formula() {
    hl_formula_init(this, sizeof(hl_formula));
    nodes = all.data();
    num_nodes = static_cast<int32_t>(all.size());
  }
  explicit Formula(std::vector<hl_node>&&) = delete;
};

struct Metric : hl_metric {
  Metric(const hl_formula& own) : Metric(nullptr) { formula = &own; }
  Metric(const char* metric_name = "euclidean") : hl_metric() {
    hl_metric_init(this, sizeof(hl_metric));
    name = metric_name;
  }
};

inline void copy(const hl_array& from, const hl_array& to, const Options& options = {}) {
  check(hl_copy(&from, &to, &options));
}

inline void copy_where(const hl_array& from, const hl_array& mask, const hl_array& to,
                       const Options& options = {}) {
  check(hl_copy_where(&from, &mask, &to, &options));
}

inline void correlate(const hl_array& image, const hl_array& weights, const hl_array& out,
                      const FilterOptions& filter = {}, const Options& options = {}) {
  check(hl_correlate(&image, &weights, &filter, &out, &options));
}

inline void convolve(const hl_array& image, const hl_array& weights, const hl_array& out,
                     const FilterOptions& filter = {}, const Options& options = {}) {
  check(hl_convolve(&image, &weights, &filter, &out, &options));
}

inline void gaussian_filter(const hl_array& image, const GaussianOptions& gaussian,
                            const hl_array& out, const Options& options = {}) {
  check(hl_gaussian_filter(&image, &gaussian, &out, &options));
}

inline void uniform_filter(const hl_array& image, const UniformOptions& uniform,
                           const hl_array& out, const Options& options = {}) {
  check(hl_uniform_filter(&image, &uniform, &out, &options));
}

// `footprint` is null for a box.
inline void percentile_filter(const hl_array& image, double percentile, const hl_array* footprint,
                              const RankOptions& rank, const hl_array& out,
                              const Options& options = {}) {
  check(hl_percentile_filter(&image, percentile, footprint, &rank, &out, &options));
}

inline void median_filter(const hl_array& image, const hl_array* footprint, const RankOptions& rank,
                          const hl_array& out, const Options& options = {}) {
  check(hl_median_filter(&image, footprint, &rank, &out, &options));
}

inline void minimum_filter(const hl_array& image, const hl_array* footprint,
                           const RankOptions& rank, const hl_array& out,
                           const Options& options = {}) {
  check(hl_minimum_filter(&image, footprint, &rank, &out, &options));
}

inline void maximum_filter(const hl_array& image, const hl_array* footprint,
                           const RankOptions& rank, const hl_array& out,
                           const Options& options = {}) {
  check(hl_maximum_filter(&image, footprint, &rank, &out, &options));
}

inline void paired_distances(const hl_array& x, const hl_array& y, const hl_array& out,
                             const Metric& metric = {}, const Options& options = {}) {
  check(hl_paired_distances(&x, &y, &metric, &out, &options));
}

inline void cdist(const hl_array& x, const hl_array& y, const hl_array& out,
                  const Metric& metric = {}, const Options& options = {}) {
  check(hl_cdist(&x, &y, &metric, &out, &options));
}

inline void pdist(const hl_array& x, const hl_array& out, const Metric& metric = {},
                  const Options& options = {}) {
  check(hl_pdist(&x, &metric, &out, &options));
}

inline void knn(const hl_array& queries, const hl_array& data, std::int64_t k,
                const hl_array& distances, const hl_array& indices, const Metric& metric = {},
                const Options& options = {}) {
  check(hl_knn(&queries, &data, k, &metric, &distances, &indices, &options));
}

inline void knn_exclude_self(const hl_array& queries, const hl_array& data, std::int64_t k,
                             const hl_array& distances, const hl_array& indices,
                             const Metric& metric = {}, const Options& options = {}) {
  check(hl_knn_exclude_self(&queries, &data, k, &metric, &distances, &indices, &options));
}

// Whether query i may find row i.
enum class Self { include, exclude };

// With null `distances` and `indices`, and no make_out, it gives only `offsets`.
inline void radius_neighbors(const hl_array& queries, const hl_array& data, double radius,
                             const hl_array& offsets, const hl_array* distances,
                             const hl_array* indices, Self self = Self::include,
                             const Metric& metric = {}, const Options& options = {}) {
  check(hl_radius_neighbors(&queries, &data, radius, &metric, static_cast<int>(self), &offsets,
                            distances, indices, &options));
}

class Index {
 public:
  explicit Index(const hl_array& data, const Metric& metric = {}, const Options& options = {}) {
    hl_index* made = nullptr;
    check(hl_index_create(&data, &metric, &made, &options));
    index_.reset(made);
  }

  void knn(const hl_array& queries, std::int64_t k, const hl_array& distances,
           const hl_array& indices, Self self = Self::include, const Options& options = {}) const {
    check(hl_index_knn(get(), &queries, k, static_cast<int>(self), &distances, &indices, &options));
  }

  void radius_neighbors(const hl_array& queries, double radius, const hl_array& offsets,
                        const hl_array* distances, const hl_array* indices,
                        Self self = Self::include, const Options& options = {}) const {
    check(hl_index_radius_neighbors(get(), &queries, radius, static_cast<int>(self), &offsets,
                                    distances, indices, &options));
  }

  [[nodiscard]] const hl_index* get() const { return index_.get(); }

 private:
  std::unique_ptr<hl_index, int (*)(hl_index*)> index_{nullptr, hl_index_free};
};

// The input whose gradient is wanted.
enum class Of { first, second, weights };  // the last is a metric's w, V or VI

inline void correlate_gradient(const hl_array& image, const hl_array& weights,
                               const hl_array& upstream, Of of, const hl_array& out,
                               const FilterOptions& filter = {}, const Options& options = {}) {
  check(hl_correlate_gradient(&image, &weights, &filter, &upstream, static_cast<int>(of), &out,
                              &options));
}

inline void convolve_gradient(const hl_array& image, const hl_array& weights,
                              const hl_array& upstream, Of of, const hl_array& out,
                              const FilterOptions& filter = {}, const Options& options = {}) {
  check(hl_convolve_gradient(&image, &weights, &filter, &upstream, static_cast<int>(of), &out,
                             &options));
}

inline void gaussian_filter_gradient(const hl_array& upstream, const hl_array& out,
                                     const GaussianOptions& gaussian, const Options& options = {}) {
  check(hl_gaussian_filter_gradient(&upstream, &gaussian, &out, &options));
}

inline void uniform_filter_gradient(const hl_array& upstream, const hl_array& out,
                                    const UniformOptions& uniform, const Options& options = {}) {
  check(hl_uniform_filter_gradient(&upstream, &uniform, &out, &options));
}

inline void paired_distances_gradient(const hl_array& x, const hl_array& y,
                                      const hl_array& distances, const hl_array& upstream, Of of,
                                      const hl_array& out, const Metric& metric = {},
                                      const Options& options = {}) {
  check(hl_paired_distances_gradient(&x, &y, &metric, &distances, &upstream, static_cast<int>(of),
                                     &out, &options));
}

inline void cdist_gradient(const hl_array& x, const hl_array& y, const hl_array& distances,
                           const hl_array& upstream, Of of, const hl_array& out,
                           const Metric& metric = {}, const Options& options = {}) {
  check(hl_cdist_gradient(&x, &y, &metric, &distances, &upstream, static_cast<int>(of), &out,
                          &options));
}

inline void pdist_gradient(const hl_array& x, const hl_array& distances, const hl_array& upstream,
                           const hl_array& out, const Metric& metric = {},
                           const Options& options = {}) {
  check(hl_pdist_gradient(&x, &metric, &distances, &upstream, &out, &options));
}

inline void knn_gradient(const hl_array& queries, const hl_array& data, const hl_array& distances,
                         const hl_array& indices, const hl_array& upstream, Of of,
                         const hl_array& out, const Metric& metric = {},
                         const Options& options = {}) {
  check(hl_knn_gradient(&queries, &data, &metric, &distances, &indices, &upstream,
                        static_cast<int>(of), &out, &options));
}

// `outs` has an array for each of the formula's results.
inline void map(const std::vector<hl_array>& inputs, const hl_formula& formula,
                const hl_array* outs, const Options& options = {}) {
  check(hl_map(inputs.data(), static_cast<int>(inputs.size()), &formula, outs, &options));
}

inline void map_gradient(const std::vector<hl_array>& inputs, const hl_formula& formula,
                         const hl_array* upstreams, int of, const hl_array& out,
                         const Options& options = {}) {
  check(hl_map_gradient(inputs.data(), static_cast<int>(inputs.size()), &formula, upstreams, of,
                        &out, &options));
}

inline void stencil(const hl_array& image, const hl_formula& formula, const hl_array* outs,
                    const StencilOptions& window, const Options& options = {}) {
  check(hl_stencil(&image, &formula, &window, outs, &options));
}

inline void stencil_gradient(const hl_array& image, const hl_formula& formula,
                             const hl_array* upstreams, int of, const hl_array& out,
                             const StencilOptions& window, const Options& options = {}) {
  check(hl_stencil_gradient(&image, &formula, &window, upstreams, of, &out, &options));
}

enum class Overflow { wrap, saturate };

inline void add(const hl_array& a, const hl_array& b, const hl_array& out,
                Overflow overflow = Overflow::wrap, const Options& options = {}) {
  check(hl_add(&a, &b, overflow == Overflow::saturate ? 1 : 0, &out, &options));
}

inline void subtract(const hl_array& a, const hl_array& b, const hl_array& out,
                     Overflow overflow = Overflow::wrap, const Options& options = {}) {
  check(hl_subtract(&a, &b, overflow == Overflow::saturate ? 1 : 0, &out, &options));
}

inline void multiply(const hl_array& a, const hl_array& b, const hl_array& out,
                     Overflow overflow = Overflow::wrap, const Options& options = {}) {
  check(hl_multiply(&a, &b, overflow == Overflow::saturate ? 1 : 0, &out, &options));
}

inline void absdiff(const hl_array& a, const hl_array& b, const hl_array& out,
                    Overflow overflow = Overflow::wrap, const Options& options = {}) {
  check(hl_absdiff(&a, &b, overflow == Overflow::saturate ? 1 : 0, &out, &options));
}

inline void divide(const hl_array& a, const hl_array& b, const hl_array& out,
                   const Options& options = {}) {
  check(hl_divide(&a, &b, &out, &options));
}

inline void minimum(const hl_array& a, const hl_array& b, const hl_array& out,
                    const Options& options = {}) {
  check(hl_minimum(&a, &b, &out, &options));
}

inline void maximum(const hl_array& a, const hl_array& b, const hl_array& out,
                    const Options& options = {}) {
  check(hl_maximum(&a, &b, &out, &options));
}

inline void weighted_sum(const hl_array& a, const hl_array& b, double weight_a, double weight_b,
                         double offset, const hl_array& out, const Options& options = {}) {
  check(hl_weighted_sum(&a, &b, weight_a, weight_b, offset, &out, &options));
}

inline void image_add(const hl_array& a, const hl_array& b, const hl_array& out,
                      hl_alpha alpha = HL_ALPHA_ADD, const Options& options = {}) {
  check(hl_image_add(&a, &b, alpha, &out, &options));
}

inline void image_blend(const hl_array& a, const hl_array& b, double t, const hl_array& out,
                        const Options& options = {}) {
  check(hl_image_blend(&a, &b, t, &out, &options));
}

inline void image_composite(const hl_array& top, const hl_array& bottom, const hl_array& out,
                            std::int64_t row = 0, std::int64_t column = 0,
                            const Options& options = {}) {
  check(hl_image_composite(&top, &bottom, row, column, &out, &options));
}

}  // namespace hotloop
