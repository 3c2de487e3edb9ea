// One call of each kind, on host arrays that hold a single value, so that each has a known answer.
// They are large enough for several threads, and for a GPU's pinned buffers.
#pragma once

#include <functional>

#include "support.hpp"

namespace tests {

class Jobs {
 public:
  struct Job {
    const char* name;
    float answer;  // in every element of the result
    std::function<int(const hl_options*)> call;
  };

  // For a value from 1 to 100.
  Jobs(float value, hl_device device);
  Jobs(const Jobs&) = delete;
  Jobs& operator=(const Jobs&) = delete;

  [[nodiscard]] const std::vector<Job>& all() const { return jobs_; }

  // Gives the status. It allocates nothing itself.
  int run(const Job& job, const hl_options& options);

  // For the job that ran last.
  [[nodiscard]] testing::AssertionResult has_answer(const Job& job) const;

 private:
  void add_filters(float value);
  void add_distances(float value);
  void add_gradients(float value);
  void add_arithmetic(float value, hl_device device);
  const hl_array* result(std::initializer_list<i64> shape);

  std::vector<float> values_, ones_, results_;
  std::vector<i64> indices_;
  hl_array table_, result_{};
  std::vector<Job> jobs_;
};

}  // namespace tests
